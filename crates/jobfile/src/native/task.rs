//! Reads one entry of `tasks`.

use ganger_spec::{Condition, Name, PortNumber, Span, TaskSpec};
use indexmap::IndexMap;

use super::{
    common::{command, conditions, pairs, resources, words},
    each::each,
    placement::{gang, placement},
    probe::{liveness, probe},
    process::{mounts, processes},
    team::team,
};
use crate::{
    reader::{Form, Level, Reader, flag},
    yaml::{Entry, Node, Value},
};

pub const TASK: Form<TaskSpec> = Form {
    level: Level::Task,
    special: &[
        ("run", |reader, node, task| task.run = command(reader, node).unwrap_or_default()),
        ("args", |reader, node, task| task.args = words(reader, node)),
        // A bare `~` is the home here, and not null.
        ("workdir", |reader, node, task| task.workdir = reader.text(node)),
        ("env", |reader, node, task| task.env = pairs(reader, node)),
        ("each", |reader, node, task| task.each = each(reader, node)),
        ("matrix", |reader, node, task| task.matrix = matrix(reader, node)),
        ("resources", |reader, node, task| task.resources = resources(reader, node)),
        ("gang", |reader, node, task| task.gang = gang(reader, node)),
        ("team", |reader, node, task| task.team = team(reader, node)),
        ("placement", |reader, node, task| task.placement = placement(reader, node)),
        ("after", |reader, node, task| task.after = conditions(reader, node, Condition::Succeeded)),
        ("after_any", |reader, node, task| {
            task.after_any = conditions(reader, node, Condition::Succeeded)
        }),
        ("ready", |reader, node, task| task.ready = probe(reader, node)),
        ("live", |reader, node, task| task.live = liveness(reader, node)),
        ("retry_on", |reader, node, task| {
            task.retry_on = one_or_many(reader, node, Reader::parsed)
        }),
        ("outputs", |reader, node, task| task.outputs = one_or_many(reader, node, Reader::text)),
        ("ports", |reader, node, task| task.ports = ports(reader, node)),
        ("memory_limit", |reader, node, task| task.memory_limit = reader.quantity(node)),
        ("mounts", |reader, node, task| task.mounts = mounts(reader, node)),
        ("init", |reader, node, task| task.init = processes(reader, node)),
        ("processes", |reader, node, task| task.processes = processes(reader, node)),
        ("kubernetes", |reader, node, task| task.kubernetes = reader.through_json(node)),
    ],
};

/// Reads a map, or a bare command. Fields that cannot be read keep their defaults, so that other
/// tasks can still refer to this one.
pub fn read(reader: &mut Reader, Entry { key, at, node }: &Entry) -> TaskSpec {
    let task = match &node.value {
        _ if node.is_null() => TaskSpec::default(),
        Value::Text { text, .. } if is_stray_field(key, text) => {
            reader.report(*at, format!("`{key}` is a field, but is indented like a task"));
            TaskSpec::default()
        }
        Value::Text { .. } | Value::List(_) => {
            TaskSpec { run: command(reader, node).unwrap_or_default(), ..TaskSpec::default() }
        }
        Value::Map(_) => TASK.read(reader, node, "a task"),
    };
    let is_empty = task.run.is_empty() && task.image.is_none() && task.processes.is_empty();
    if is_empty && !reader.has_reported() {
        reader.report(*at, "a task needs a command in `run`");
    }
    task
}

/// Whether this would be a task called `retries` that runs `3`, or the like.
fn is_stray_field(key: &str, text: &str) -> bool {
    match key {
        "allow_failure" | "sidecar" | "finally" | "capture_env" | "gang" | "preemptible"
        | "preempts" => flag(text).is_some(),
        _ if Level::Task.has(key) || Level::Job.has(key) => {
            text.parse::<u32>().is_ok() || text.parse::<Span>().is_ok()
        }
        _ => false,
    }
}

fn one_or_many<'r, T>(
    reader: &mut Reader<'r>,
    node: &Node,
    read: fn(&mut Reader<'r>, &Node) -> Option<T>,
) -> Vec<T> {
    node.one_or_many().iter().filter_map(|item| read(reader, item)).collect()
}

fn matrix(reader: &mut Reader, node: &Node) -> IndexMap<String, Vec<String>> {
    let mut matrix = IndexMap::new();
    reader.entries(node, "a map from variables to lists of values", |reader, entry| {
        if let Some(values) = reader.list(&entry.node, Reader::text) {
            matrix.insert(entry.key.to_string(), values);
        }
    });
    matrix
}

/// Reads a name, a list of names, or a map from names to numbers.
fn ports(reader: &mut Reader, node: &Node) -> IndexMap<Name, PortNumber> {
    if let Value::Map(_) = node.value {
        return reader.typed(node).unwrap_or_default();
    }
    let names = one_or_many(reader, node, Reader::parsed);
    names.into_iter().map(|name| (name, PortNumber(None))).collect()
}
