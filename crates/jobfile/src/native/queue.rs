//! Reads a document as a queue.

use std::num::NonZeroU16;

use ganger_spec::{Allow, QueueSpec};

use super::common::{name_placeholder, rename, resources};
use crate::{
    reader::{Form, Level, Reader, is_common, whole_number},
    yaml::{Node, Value},
};

const QUEUE: Form<QueueSpec> = Form {
    level: Level::Queue,
    special: &[
        ("name", |reader, node, queue| rename(reader, node, &mut queue.name)),
        ("weight", |reader, node, queue| queue.weight = weight(reader, node)),
        ("guarantee", |reader, node, queue| queue.guarantee = resources(reader, node)),
        ("ceiling", |reader, node, queue| queue.ceiling = resources(reader, node)),
        ("allow", |reader, node, queue| queue.allow = allow(reader, node)),
        ("per_gpu", |reader, node, queue| queue.per_gpu = resources(reader, node)),
        ("ceiling_per_user", |reader, node, queue| {
            queue.ceiling_per_user = resources(reader, node)
        }),
    ],
};

/// Reads and validates a queue.
pub fn read(reader: &mut Reader, document: &Node) -> Option<QueueSpec> {
    let queue = fields(reader, document);
    if document.get("name").is_none_or(Node::is_null) {
        return reader.refuse(document.at, "a queue needs a `name`");
    }
    reader.add_problems(document, queue.problems());
    Some(queue)
}

pub fn fields(reader: &mut Reader, document: &Node) -> QueueSpec {
    let entries = document.entries().iter().filter(|entry| !is_common(&entry.key));
    QUEUE.read_entries(reader, entries, &[name_placeholder(&QueueSpec::default_name())])
}

fn weight(reader: &mut Reader, node: &Node) -> Option<NonZeroU16> {
    let weight = node.text().and_then(whole_number);
    weight.or_else(|| reader.expected("a whole number from 1 to 65535", node))
}

/// Reads a map, or a list of users in which `@NAME` is a group.
fn allow(reader: &mut Reader, node: &Node) -> Option<Allow> {
    if let Value::Map(_) = node.value {
        return reader.typed(node);
    }
    let mut allow = Allow::default();
    for item in node.one_or_many() {
        let name = reader.text(item)?;
        match name.strip_prefix('@') {
            Some(group) => allow.groups.push(group.into()),
            None => allow.users.push(reader.parse(item.at, &name)?),
        }
    }
    Some(allow)
}
