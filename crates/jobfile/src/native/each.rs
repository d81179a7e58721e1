//! Reads a task's `each`: a list, the task that finds the items, or a sheet that has them.

use std::path::{Path, PathBuf};

use ganger_spec::{Each, Item, in_home};

use super::common::pairs;
use crate::{
    limits,
    reader::Reader,
    sheet::Sheet,
    yaml::{Entry, Node, Value},
};

pub fn each(reader: &mut Reader, node: &Node) -> Option<Each> {
    let Value::Map(entries) = &node.value else { return reader.list(node, item).map(Each::Items) };
    match &entries[..] {
        [Entry { key, node, .. }] if key == "from" => {
            let from = reader.within(key.clone(), |reader| reader.parsed(node))?;
            Some(Each::From { from, found: None })
        }
        [Entry { key, node, .. }] if key == "file" => {
            reader.within(key.clone(), |reader| rows(reader, node)).map(Each::Items)
        }
        _ => reader.expected("a list, `{file: PATH}` or `{from: TASK}`", node),
    }
}

fn item(reader: &mut Reader, node: &Node) -> Option<Item> {
    match node.value {
        Value::Map(_) => Some(Item::Variables(pairs(reader, node))),
        _ => reader.text(node).map(Item::Text),
    }
}

fn rows(reader: &mut Reader, node: &Node) -> Option<Vec<Item>> {
    let written = reader.text(node)?;
    let path = match find(&written, &reader.sheets.folder) {
        Ok(path) => path,
        Err(message) => return reader.refuse(node.at, message),
    };
    match Sheet::read_within(&path, &mut reader.sheets.budget) {
        Ok(Sheet { items, notes }) => {
            let known = &mut reader.sheets.notes;
            for note in notes {
                if known.len() < limits::WARNINGS && !known.contains(&note) {
                    known.push(note);
                }
            }
            Some(items)
        }
        Err(rejection) => reader.refuse(node.at, rejection.problems[0].to_string()),
    }
}

/// A relative path may be meant from the submitter's folder, as a task's own paths are, or from the
/// job file's.
fn find(written: &str, job_folder: &Path) -> Result<PathBuf, String> {
    if let Some(rest) = in_home(written) {
        return Ok(std::env::home_dir().ok_or("there is no home folder")?.join(rest));
    }
    if written == "-" {
        return Err("only `--each-row` reads a sheet from standard input".into());
    }
    let (here, beside) = (PathBuf::from(written), job_folder.join(written));
    match (here.canonicalize(), beside.canonicalize()) {
        (Ok(one), Ok(other)) if one != other => Err(format!(
            "there is a {written} both in this folder and beside the job file; give its whole path"
        )),
        (Err(_), Ok(_)) => Ok(beside),
        _ => Ok(here),
    }
}
