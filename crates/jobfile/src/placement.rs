//! Reads a task's `gang` and `placement`.

use ganger_spec::{Gang, Placement, Restart, Strategy};

use crate::{
    fields::Level,
    reader::{Reader, flag},
    tree::Node,
};

const RESTARTS: &[(&str, Restart)] = &[("gang", Restart::Gang), ("member", Restart::Member)];
const STRATEGIES: &[(&str, Strategy)] = &[("pack", Strategy::Pack), ("spread", Strategy::Spread)];

/// A flag, a name, or a map.
pub fn gang(reader: &mut Reader, node: &Node) -> Option<Gang> {
    let mut gang = Gang::default();
    match node.text() {
        Some(text) if flag(text) == Some(false) => return None,
        Some(text) if flag(text) == Some(true) => {}
        Some(text) if text.parse::<u32>().is_ok() => {
            let advice = format!("write `true` for all replicas, or `{{min: {text}}}` for fewer");
            return reader.report(node.at, advice);
        }
        Some(_) => gang.name = reader.parsed(node),
        None => reader.entries(node, "`true`, a gang's name or a map", |reader, entry| {
            let node = &entry.node;
            match entry.key.as_str() {
                _ if Level::Gang.is_unset(entry) => {}
                "name" => gang.name = reader.parsed(node),
                "tolerant" => gang.tolerant = reader.flag(node).unwrap_or_default(),
                "min" => gang.min = reader.count(node),
                "restart" => gang.restart = reader.choice(node, RESTARTS).unwrap_or_default(),
                key => reader.complain(entry.at, Level::Gang.refuse(key)),
            }
        }),
    }
    Some(gang)
}

pub fn placement(reader: &mut Reader, node: &Node) -> Placement {
    let mut placement = Placement::default();
    reader.entries(node, "a map, such as `{selector: {disk: ssd}}`", |reader, entry| {
        let node = &entry.node;
        match entry.key.as_str() {
            _ if Level::Placement.is_unset(entry) => {}
            "selector" => placement.selector = reader.pairs(node),
            "strategy" => placement.strategy = reader.choice(node, STRATEGIES).unwrap_or_default(),
            "one_per_node" => placement.one_per_node = reader.flag(node).unwrap_or_default(),
            "tolerate" => placement.tolerate = reader.typed(node).unwrap_or_default(),
            "avoid" => placement.avoid = reader.typed(node).unwrap_or_default(),
            "any_of" => placement.any_of = reader.typed(node).unwrap_or_default(),
            "spread_by" => placement.spread_by = reader.text(node),
            key => reader.complain(entry.at, Level::Placement.refuse(key)),
        }
    });
    placement
}
