//! Reads a document as a queue.

use std::num::NonZeroU16;

use ganger_spec::{Order, QueueSpec};

use crate::{
    fields::{Level, is_common},
    reader::Reader,
    task::resources,
    tree::{Entry, Node},
};

const ORDERS: &[(&str, Order)] = &[("short_first", Order::ShortFirst), ("arrival", Order::Arrival)];

/// The queue is whole and valid only if no fault was added.
pub fn read(reader: &mut Reader, document: &Node) -> Option<QueueSpec> {
    let mut queue = QueueSpec::new(QueueSpec::default_name());
    reader.entries(document, "a queue", |reader, entry| field(reader, entry, &mut queue));
    if document.entry("name").is_none_or(|entry| entry.node.is_null()) {
        return reader.report(document.at, "a queue needs a `name`");
    }
    reader.add_problems(document, queue.problems());
    Some(queue)
}

fn field(reader: &mut Reader, entry: &Entry, queue: &mut QueueSpec) {
    let node = &entry.node;
    match entry.key.as_str() {
        key if is_common(key) => {}
        _ if Level::Queue.is_unset(entry) => {}
        "name" => queue.name = reader.parsed(node).unwrap_or_else(|| queue.name.clone()),
        "parent" => queue.parent = reader.parsed(node),
        "weight" => queue.weight = reader.number_between(node, NonZeroU16::MIN, NonZeroU16::MAX),
        "guarantee" => queue.guarantee = resources(reader, node),
        "ceiling" => queue.ceiling = resources(reader, node),
        "closed" => queue.closed = reader.flag(node).unwrap_or_default(),
        "paused" => queue.paused = reader.flag(node).unwrap_or_default(),
        "max_waiting" => queue.max_waiting = reader.count(node),
        "order" => queue.order = reader.choice(node, ORDERS).unwrap_or_default(),
        "preemption" => queue.preemption = reader.flag(node).unwrap_or_default(),
        "min_run" => queue.min_run = reader.parsed(node),
        "allow_opt_out" => queue.allow_opt_out = reader.flag(node).unwrap_or_default(),
        "per_gpu" => queue.per_gpu = resources(reader, node),
        "ceiling_per_user" => queue.ceiling_per_user = resources(reader, node),
        "max_waiting_per_user" => queue.max_waiting_per_user = reader.count(node),
        "max_priority" => queue.max_priority = reader.number_between(node, i32::MIN, i32::MAX),
        "fair_share" => queue.fair_share = reader.flag(node),
        key => reader.complain(entry.at, Level::Queue.refuse(key)),
    }
}
