//! Reads a task's `team`.

use ganger_spec::{Link, Team};

use crate::{
    fields::Level,
    reader::{Reader, flag},
    tree::{Entry, Node, Value},
};

const LINKS: &str =
    "`full`, `star`, `ring`, `{tree: FAN_OUT}`, `{explicit: LISTS}` or `{reverse: LINK}`";

/// A flag or a map.
pub fn read(reader: &mut Reader, node: &Node) -> Option<Team> {
    let mut team = Team::default();
    if let Some(is_team) = node.text().and_then(flag) {
        return is_team.then_some(team);
    }
    reader.entries(node, "`true` or a map", |reader, entry| {
        let node = &entry.node;
        match entry.key.as_str() {
            _ if Level::Team.is_unset(entry) => {}
            "links" => reader.entries(node, "a map from names to links", |reader, entry| {
                let name = reader.parse(entry.at, &entry.key);
                team.links.extend(name.zip(link(reader, &entry.node)));
            }),
            "standbys" => team.standbys = reader.count(node).unwrap_or_default(),
            "heartbeat" => team.heartbeat = reader.parsed(node),
            "exit_timeout" => team.exit_timeout = reader.parsed(node),
            key => reader.complain(entry.at, Level::Team.refuse(key)),
        }
    });
    Some(team)
}

fn link(reader: &mut Reader, node: &Node) -> Option<Link> {
    let only = match &node.value {
        Value::Map(entries) if entries.len() == 1 => entries.first(),
        _ => None,
    };
    match (node.text(), only.map(|Entry { key, node, .. }| (key.as_str(), node))) {
        (Some("full"), _) => Some(Link::Full),
        (Some("star"), _) => Some(Link::Star),
        (Some("ring"), _) => Some(Link::Ring),
        (_, Some(("tree", fan_out))) => reader.count(fan_out).map(Link::Tree),
        (_, Some(("explicit", lists))) => reader.typed(lists).map(Link::Explicit),
        (_, Some(("reverse", other))) => reader.parsed(other).map(Link::Reverse),
        _ => reader.expected(LINKS, node),
    }
}
