//! Reads a task's `gang` and `placement`.

use ganger_spec::{Gang, Placement};

use super::common::pairs;
use crate::{
    reader::{Form, Level, Reader, flag},
    yaml::Node,
};

const GANG: Form<Gang> = Form { level: Level::Gang, special: &[] };

const PLACEMENT: Form<Placement> = Form {
    level: Level::Placement,
    special: &[("selector", |reader, node, placement| placement.selector = pairs(reader, node))],
};

/// Reads a flag, a name, or a map.
pub fn gang(reader: &mut Reader, node: &Node) -> Option<Gang> {
    let Some(text) = node.text() else {
        return Some(GANG.read(reader, node, "`true`, a gang's name or a map"));
    };
    if let Some(is_gang) = flag(text) {
        return is_gang.then(Gang::default);
    }
    if text.parse::<u32>().is_ok() {
        let advice = format!("write `true` for all replicas, or `{{min: {text}}}` for fewer");
        return reader.refuse(node.at, advice);
    }
    Some(Gang { name: reader.parsed(node), ..Gang::default() })
}

pub fn placement(reader: &mut Reader, node: &Node) -> Placement {
    PLACEMENT.read(reader, node, "a map, such as `{selector: {disk: ssd}}`")
}
