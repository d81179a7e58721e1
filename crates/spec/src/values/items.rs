//! The items that a task writes to `$GANGER_ITEMS`, for others to fan out over.

use std::{ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{BadValue, limits};

/// The variable in which a replica gets an item that is text.
pub(crate) const ITEM_VARIABLE: &str = "GANGER_ITEM";

/// Items, each of which a program can be given in `GANGER_ITEM`. Clones share them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemList(Arc<[String]>);

impl ItemList {
    /// The lines of a file that are not blank, without the white space around them. No error quotes
    /// a line, since others than the job's owner may see it.
    pub fn parse(bytes: &[u8]) -> Result<Self, BadValue> {
        if bytes.len() > limits::FOUND_BYTES {
            return Err(Self::too_large());
        }
        let mut items = Vec::new();
        for (number, line) in (1u32..).zip(bytes.split(|byte| *byte == b'\n')) {
            let refuse = |fault: &str| BadValue(format!("line {number} {fault}"));
            let item = str::from_utf8(line).map_err(|_| refuse("is not UTF-8"))?;
            let item = item.trim_start_matches('\u{feff}').trim();
            if item.contains('\0') {
                return Err(refuse("has a NUL character; write one item on each line"));
            }
            if super::budget::check_variable(ITEM_VARIABLE, item).is_err() {
                return Err(refuse("is too long for a variable"));
            }
            if !item.is_empty() {
                items.push(item.to_owned());
            }
            if items.len() > limits::FOUND_ITEMS {
                return Err(Self::too_many(limits::FOUND_ITEMS));
            }
        }
        Ok(Self(items.into()))
    }

    pub(crate) fn too_large() -> BadValue {
        BadValue(format!("they are over the limit of {} MiB", limits::FOUND_BYTES >> 20))
    }

    pub(crate) fn too_many(limit: usize) -> BadValue {
        BadValue(format!("they are more than the limit of {limit}"))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.iter().map(String::len).sum()
    }
}

impl Deref for ItemList {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl FromIterator<String> for ItemList {
    fn from_iter<I: IntoIterator<Item = String>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_and_padding_are_no_part_of_the_items() {
        let items = ItemList::parse("\u{feff}a b \r\n\n \t\n$c".as_bytes()).unwrap();
        assert_eq!(*items, ["a b", "$c"]);
    }

    #[test]
    fn what_no_variable_can_hold_is_refused_by_its_line() {
        let fault = |bytes: &[u8]| ItemList::parse(bytes).unwrap_err().0;
        assert_eq!(fault(b"a\n\xe9\n"), "line 2 is not UTF-8");
        assert!(fault(b"a\0b\0").starts_with("line 1 has a NUL"));
        assert_eq!(fault(&[b'a'; 1 << 17]), "line 1 is too long for a variable");
        let many = "a\n".repeat(limits::FOUND_ITEMS + 1);
        assert_eq!(fault(many.as_bytes()), "they are more than the limit of 1000000");
    }
}
