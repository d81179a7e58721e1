//! Reads a task's `team`.

use std::collections::BTreeMap;

use ganger_spec::{Link, Name, Team};

use crate::{
    reader::{Form, Level, Reader, flag},
    yaml::Node,
};

const TEAM: Form<Team> = Form {
    level: Level::Team,
    special: &[("links", |reader, node, team| team.links = links(reader, node))],
};

/// Reads a flag or a map.
pub fn team(reader: &mut Reader, node: &Node) -> Option<Team> {
    match node.text().and_then(flag) {
        Some(is_team) => is_team.then(Team::default),
        None => Some(TEAM.read(reader, node, "`true` or a map")),
    }
}

fn links(reader: &mut Reader, node: &Node) -> BTreeMap<Name, Link> {
    let mut links = BTreeMap::new();
    reader.entries(node, "a map from names to links", |reader, entry| {
        let name = reader.parse(entry.at, &entry.key);
        if let (Some(name), Some(link)) = (name, link(reader, &entry.node)) {
            links.insert(name, link);
        }
    });
    links
}

fn link(reader: &mut Reader, node: &Node) -> Option<Link> {
    const FORMS: &str =
        "`full`, `star`, `ring`, `{tree: FAN_OUT}`, `{explicit: LISTS}` or `{reverse: LINK}`";
    match (node.text(), node.entries()) {
        (Some("full"), _) => Some(Link::Full),
        (Some("star"), _) => Some(Link::Star),
        (Some("ring"), _) => Some(Link::Ring),
        (_, [only]) if only.key == "tree" => reader.typed(&only.node).map(Link::Tree),
        (_, [only]) if only.key == "explicit" => reader.typed(&only.node).map(Link::Explicit),
        (_, [only]) if only.key == "reverse" => reader.typed(&only.node).map(Link::Reverse),
        _ => reader.expected(FORMS, node),
    }
}
