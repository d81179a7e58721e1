//! Reads `ready` and `live`.

use ganger_spec::{Liveness, Port, Probe, closest};

use super::common::command;
use crate::{
    reader::Reader,
    yaml::{Entry, Node, Value},
};

/// Reads a probe and its settings. The probe stands beside them, or under `probe` as it is printed.
pub fn liveness(reader: &mut Reader, node: &Node) -> Option<Liveness> {
    let Value::Map(entries) = &node.value else {
        return reader.expected("a map, such as `{tcp: PORT, every: 10s}`", node);
    };
    let is_setting = |key: &str| matches!(key, "every" | "timeout" | "failures");
    let rest = entries.iter().filter(|entry| !is_setting(&entry.key)).cloned().collect();
    let rest = Node { at: node.at, value: Value::Map(rest) };
    let mut live = Liveness::of(probe(reader, node.get("probe").unwrap_or(&rest))?);
    reader.entries(node, "a map", |reader, Entry { key, node, .. }| match key.as_str() {
        "every" => live.every = reader.parsed(node).unwrap_or(live.every),
        "timeout" => live.timeout = reader.parsed(node).unwrap_or(live.timeout),
        "failures" => live.failures = reader.typed(node).unwrap_or(live.failures),
        _ => {}
    });
    Some(live)
}

pub fn probe(reader: &mut Reader, node: &Node) -> Option<Probe> {
    const FORMS: &str = "one of `{tcp: PORT}`, `{http: URL}` and `{run: COMMAND}`";
    if matches!(&node.value, Value::Map(entries) if entries.len() != 1) {
        return reader.refuse(node.at, format!("expected exactly {FORMS}"));
    }
    let mut probe = None;
    reader.entries(node, FORMS, |reader, Entry { key, at, node }| {
        probe = match key.as_str() {
            // What a service's author may write for its allocated port.
            "tcp" if matches!(node.text(), Some("$PORT" | "${PORT}" | "$(PORT)")) => {
                reader.parse::<Port>(node.at, "PORT").map(Probe::Tcp)
            }
            "tcp" => reader.parsed(node).map(Probe::Tcp),
            "http" => reader.text(node).map(Probe::Http),
            "run" => command(reader, node).map(Probe::Run),
            key => match closest(key, ["tcp", "http", "run"]) {
                Some(meant) => {
                    reader.refuse(*at, format!("unknown probe; did you mean `{meant}`?"))
                }
                None => reader.refuse(*at, format!("unknown probe; use {FORMS}")),
            },
        };
    });
    probe
}
