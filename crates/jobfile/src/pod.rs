//! Reads a task's processes, mounts and ports, and the files of a job.

use std::collections::BTreeMap;

use ganger_spec::{File, FileSet, Mount, Name, PortNumber, Process};
use indexmap::IndexMap;

use crate::{
    fields::Level,
    reader::Reader,
    task::{command, probe},
    tree::{Entry, Node, Value},
};

/// A list, in which a bare command is a process of that alone.
pub fn processes(reader: &mut Reader, node: &Node) -> Vec<Process> {
    let process = |reader: &mut Reader, node: &Node| {
        let mut process = Process::default();
        match node.value {
            Value::Map(_) => {
                reader.entries(node, "a process", |reader, it| field(reader, it, &mut process));
            }
            _ => process.run = command(reader, node)?,
        }
        Some(process)
    };
    reader.list(node, process).unwrap_or_default()
}

fn field(reader: &mut Reader, entry: &Entry, process: &mut Process) {
    let node = &entry.node;
    match entry.key.as_str() {
        _ if Level::Process.is_unset(entry) => {}
        "name" => process.name = reader.parsed(node),
        "image" => process.image = reader.text(node),
        "run" => process.run = command(reader, node).unwrap_or_default(),
        "args" => process.args = reader.list(node, Reader::text).unwrap_or_default(),
        "workdir" => process.workdir = reader.text(node),
        "env" => process.env = reader.pairs(node),
        "mounts" => process.mounts = mounts(reader, node),
        "container" => process.container = reader.typed(node).unwrap_or_default(),
        "memory_limit" => process.memory_limit = reader.quantity(node),
        "ready" => process.ready = probe(reader, node),
        "sidecar" => process.sidecar = reader.flag(node).unwrap_or_default(),
        key => reader.complain(entry.at, Level::Process.refuse(key)),
    }
}

pub fn mounts(reader: &mut Reader, node: &Node) -> Vec<Mount> {
    let mount = |reader: &mut Reader, node: &Node| match node.text() {
        Some(_) => reader.parsed(node),
        None => reader.typed(&with_home_as_text(node)),
    };
    reader.list(node, mount).unwrap_or_default()
}

/// A bare `~` is YAML's null, but in a path it is meant as the home.
fn with_home_as_text(mount: &Node) -> Node {
    let Value::Map(entries) = &mount.value else { return mount.clone() };
    let mut entries = entries.to_vec();
    for Entry { key, node, .. } in &mut entries {
        if matches!(key.as_str(), "host" | "at") && node.text() == Some("~") {
            node.value = Value::Text { text: "~".into(), bare: false };
        }
    }
    Node { at: mount.at, value: Value::Map(entries.into()) }
}

/// A name, a list of names, or a map from names to numbers.
pub fn ports(reader: &mut Reader, node: &Node) -> IndexMap<Name, PortNumber> {
    if let Value::Map(_) = node.value {
        return reader.typed(node).unwrap_or_default();
    }
    let names = node.one_or_many().iter().filter_map(|name| reader.parsed(name));
    names.map(|name| (name, PortNumber(None))).collect()
}

/// A file that is bare text is that text.
pub fn files(reader: &mut Reader, node: &Node) -> BTreeMap<Name, FileSet> {
    let mut sets = BTreeMap::new();
    reader.entries(node, "a map from names to sets of files", |reader, set| {
        let mut files = FileSet::new();
        reader.entries(&set.node, "a map from paths to files", |reader, entry| {
            let file = match entry.node.text() {
                Some(text) => Some(File { text: text.to_owned(), ..File::default() }),
                None => reader.typed(&entry.node),
            };
            files.extend(file.map(|file| (entry.key.to_string(), file)));
        });
        sets.extend(reader.parse(set.at, &set.key).map(|name| (name, files)));
    });
    sets
}
