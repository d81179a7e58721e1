//! Reads a file of settings: a map whose values are texts, or lists or maps of them.

use std::path::Path;

use crate::{
    Rejection, Source,
    reader::Reader,
    rejection::Faults,
    tree::{Node, Value},
    yaml,
};

#[derive(Debug, Clone, Copy)]
pub enum Takes {
    /// It is given without a value, and only if true.
    Flag,
    Text,
    /// An absolute one, as the reader's working folder is anybody's guess.
    Path,
    /// An entry of a map is given as `NAME=VALUE`.
    Several,
}

/// Each value with its key. `takes` knows the keys that there are.
pub fn settings(
    path: &Path,
    takes: impl Fn(&str) -> Result<Takes, String>,
) -> Result<Vec<(String, Option<String>)>, Rejection> {
    let Source { text, file, .. } = Source::read(path)?;
    let (mut faults, mut found) = (Faults::default(), Vec::new());
    let mut documents = yaml::Documents::new(&text);
    while !faults.is_full()
        && let Some(node) = documents.next(&mut faults)
    {
        Reader::new(&mut faults).entries(&node, "a map of settings", |reader, entry| {
            let mut add = |value| found.push((entry.key.to_string(), value));
            match takes(&entry.key) {
                Err(cause) => reader.complain(entry.at, cause),
                _ if entry.node.is_null() => {}
                Ok(Takes::Flag) if reader.flag(&entry.node) == Some(true) => add(None),
                Ok(Takes::Flag) => {}
                Ok(takes) => texts(reader, &entry.node, takes).into_iter().map(Some).for_each(add),
            }
        });
    }
    if faults.is_empty() { Ok(found) } else { Err(faults.into_rejection(&file, &text)) }
}

fn texts(reader: &mut Reader, node: &Node, takes: Takes) -> Vec<String> {
    let mut texts = Vec::new();
    match (takes, &node.value) {
        (Takes::Several, Value::Map(_)) => reader.entries(node, "a map", |reader, entry| {
            texts.extend(reader.text(&entry.node).map(|value| format!("{}={value}", entry.key)));
        }),
        (Takes::Several, _) => {
            texts.extend(node.one_or_many().iter().filter_map(|it| reader.text(it)))
        }
        (Takes::Path, Value::Text { text, .. }) if !text.starts_with('/') => {
            reader.complain(node.at, "write the path in full, from `/`");
        }
        _ => texts.extend(reader.text(node)),
    }
    texts
}
