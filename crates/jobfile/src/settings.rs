//! Reads a file of settings: a map whose values are texts, or lists or maps of them.

use std::path::Path;

use crate::{Rejection, reader::Reader, rejection::Faults, source, tree::Value, yaml};

/// Each value with its key. An entry of a map is `NAME=VALUE`. `is_switch` knows the keys that
/// there are, and which are true or false: those come without a value, and only if true.
pub fn settings(
    path: &Path,
    is_switch: impl Fn(&str) -> Result<bool, String>,
) -> Result<Vec<(String, Option<String>)>, Rejection> {
    let file = source::label(path);
    let text = source::decode(&source::read(path)?, &file)?;
    let (mut faults, mut found, mut documents) =
        (Faults::default(), Vec::new(), yaml::Documents::new(&text));
    while !faults.is_full()
        && let Some(node) = documents.next(&mut faults)
    {
        Reader::new(&mut faults).entries(&node, "a map of settings", |reader, entry| {
            let mut add = |value| found.push((entry.key.to_string(), value));
            match (is_switch(&entry.key), &entry.node.value) {
                (Err(cause), _) => reader.complain(entry.at, cause),
                _ if entry.node.is_null() => {}
                (Ok(true), _) if reader.flag(&entry.node) == Some(true) => add(None),
                (Ok(true), _) => {}
                (Ok(false), Value::Map(_)) => reader.entries(&entry.node, "a map", |reader, it| {
                    reader
                        .text(&it.node)
                        .into_iter()
                        .for_each(|value| add(Some(format!("{}={value}", it.key))));
                }),
                (Ok(false), _) => entry
                    .node
                    .one_or_many()
                    .iter()
                    .filter_map(|it| reader.text(it))
                    .for_each(|it| add(Some(it))),
            }
        });
    }
    if faults.is_empty() { Ok(found) } else { Err(faults.into_rejection(&file, &text)) }
}
