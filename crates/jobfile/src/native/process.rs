//! Reads a task's processes and mounts.

use ganger_spec::{Mount, Process};

use super::{
    common::{command, pairs, words},
    probe::probe,
};
use crate::{
    reader::{Form, Level, Reader},
    yaml::{Entry, Node, Value},
};

const PROCESS: Form<Process> = Form {
    level: Level::Process,
    special: &[
        ("run", |reader, node, process| process.run = command(reader, node).unwrap_or_default()),
        ("args", |reader, node, process| process.args = words(reader, node)),
        // A bare `~` is the home here, and not null.
        ("workdir", |reader, node, process| process.workdir = reader.text(node)),
        ("env", |reader, node, process| process.env = pairs(reader, node)),
        ("mounts", |reader, node, process| process.mounts = mounts(reader, node)),
        ("memory_limit", |reader, node, process| process.memory_limit = reader.quantity(node)),
        ("ready", |reader, node, process| process.ready = probe(reader, node)),
    ],
};

/// Reads a list, in which a bare command is a process of that alone.
pub fn processes(reader: &mut Reader, node: &Node) -> Vec<Process> {
    let process = |reader: &mut Reader, node: &Node| match node.value {
        Value::Map(_) => Some(PROCESS.read(reader, node, "a process")),
        _ => Some(Process { run: command(reader, node)?, ..Process::default() }),
    };
    reader.list(node, process).unwrap_or_default()
}

/// Reads a list, in which a mount may be `HOST:CONTAINER`.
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
