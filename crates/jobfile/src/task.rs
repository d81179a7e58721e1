//! Reads one entry of `tasks`.

use ganger_spec::{
    Command, Item, Liveness, OnLost, Port, Probe, Resources, Span, StopScope, TaskSpec, closest,
};
use indexmap::IndexMap;

use crate::{
    fields::Level,
    placement::{gang, placement},
    pod,
    reader::{Reader, flag},
    tree::{Entry, Node, Value},
};

const ON_LOST: &[(&str, OnLost)] = &[("retry", OnLost::Retry), ("fail", OnLost::Fail)];
const STOP_SCOPES: &[(&str, StopScope)] = &[("main", StopScope::Main), ("tree", StopScope::Tree)];

/// Fields that cannot be read keep their defaults, so other tasks can still refer to this one.
pub fn read(reader: &mut Reader, entry: &Entry) -> TaskSpec {
    let mut task = TaskSpec::default();
    let Entry { key, at, node } = entry;
    match &node.value {
        _ if node.is_null() => {}
        Value::Text { text, .. } if is_stray_field(key, text) => {
            reader.complain(*at, format!("`{key}` is a field, but is indented like a task"));
        }
        Value::Text { .. } | Value::List(_) => task.run = command(reader, node).unwrap_or_default(),
        Value::Map(_) => {
            reader.entries(node, "a task", |reader, entry| field(reader, entry, &mut task))
        }
    }
    let is_empty = task.run.is_empty() && task.image.is_none() && task.processes.is_empty();
    if is_empty && !reader.has_complained() {
        reader.complain(*at, "a task needs a command in `run`");
    }
    task
}

/// Whether this would be a task called `retries` that runs `3`, or the like.
fn is_stray_field(key: &str, text: &str) -> bool {
    match key {
        "allow_failure" | "sidecar" | "finally" | "capture_env" | "gang" | "preemptible" => {
            flag(text).is_some()
        }
        _ if Level::Task.has(key) || Level::Job.has(key) => {
            text.parse::<u32>().is_ok() || text.parse::<Span>().is_ok()
        }
        _ => false,
    }
}

pub fn field(reader: &mut Reader, entry: &Entry, task: &mut TaskSpec) {
    let node = &entry.node;
    match entry.key.as_str() {
        _ if Level::Task.is_unset(entry) => {}
        "run" => task.run = command(reader, node).unwrap_or_default(),
        "shell" => task.shell = reader.text(node),
        "workdir" => task.workdir = reader.text(node),
        "env" => task.env = reader.pairs(node),
        "replicas" => task.replicas = reader.count(node),
        "each" => task.each = reader.list(node, item),
        "matrix" => task.matrix = matrix(reader, node),
        "parallelism" => task.parallelism = reader.count(node),
        "resources" => task.resources = resources(reader, node),
        "gang" => task.gang = gang(reader, node),
        "team" => task.team = crate::team::read(reader, node),
        "placement" => task.placement = placement(reader, node),
        "after" => task.after = reader.conditions(node),
        "after_any" => task.after_any = reader.conditions(node),
        "ready" => task.ready = probe(reader, node),
        "live" => task.live = liveness(reader, node),
        "retries" => task.retries = reader.count(node).unwrap_or_default(),
        "retry_on" => {
            task.retry_on =
                node.one_or_many().iter().filter_map(|codes| reader.parsed(codes)).collect();
        }
        "outputs" => {
            task.outputs = node.one_or_many().iter().filter_map(|it| reader.text(it)).collect();
        }
        "backoff" => task.backoff = reader.parsed(node),
        "on_lost" => task.on_lost = reader.choice(node, ON_LOST).unwrap_or_default(),
        "timeout" => task.timeout = reader.parsed(node),
        "grace" => task.grace = reader.parsed(node),
        "stop_signal" => task.stop_signal = reader.parsed(node).unwrap_or_default(),
        "stop_scope" => task.stop_scope = reader.choice(node, STOP_SCOPES).unwrap_or_default(),
        "allow_failure" => task.allow_failure = reader.flag(node).unwrap_or_default(),
        "sidecar" => task.sidecar = reader.flag(node).unwrap_or_default(),
        "finally" => task.finally = reader.flag(node).unwrap_or_default(),
        "share_retries" => task.share_retries = reader.flag(node).unwrap_or_default(),
        "policies" => task.policies = reader.typed(node).unwrap_or_default(),
        "partition_size" => task.partition_size = reader.count(node),
        "framework" => task.framework = reader.typed(node),
        "ports" => task.ports = pod::ports(reader, node),
        "image" => task.image = reader.text(node),
        "args" => task.args = reader.list(node, Reader::text).unwrap_or_default(),
        "hostnames" => task.hostnames = reader.typed(node).unwrap_or_default(),
        "host_aliases" => task.host_aliases = reader.typed(node).unwrap_or_default(),
        "memory_limit" => task.memory_limit = reader.quantity(node),
        "mounts" => task.mounts = pod::mounts(reader, node),
        "container" => task.container = reader.typed(node).unwrap_or_default(),
        "init" => task.init = pod::processes(reader, node),
        "processes" => task.processes = pod::processes(reader, node),
        "hosts_for" => task.hosts_for = reader.parsed(node),
        "kubernetes" => task.kubernetes = reader.through_json(node),
        key => reader.complain(entry.at, Level::Task.refuse(key)),
    }
}

pub fn command(reader: &mut Reader, node: &Node) -> Option<Command> {
    match node.value {
        Value::List(_) => reader.list(node, Reader::text).map(Command::Argv),
        _ => reader.text(node).map(Command::Shell),
    }
}

fn item(reader: &mut Reader, node: &Node) -> Option<Item> {
    match node.value {
        Value::Map(_) => Some(Item::Variables(reader.pairs(node))),
        _ => reader.text(node).map(Item::Text),
    }
}

fn matrix(reader: &mut Reader, node: &Node) -> IndexMap<String, Vec<String>> {
    let mut matrix = IndexMap::new();
    reader.entries(node, "a map from variables to lists of values", |reader, entry| {
        let values = reader.list(&entry.node, Reader::text);
        matrix.extend(values.map(|values| (entry.key.to_string(), values)));
    });
    matrix
}

pub fn resources(reader: &mut Reader, node: &Node) -> Resources {
    let mut resources = Resources::default();
    reader.entries(node, "a map, such as `{cpu: 2, memory: 4Gi}`", |reader, entry| {
        let Entry { key, at, node } = entry;
        match key.as_str() {
            _ if node.is_null() => {}
            "cpu" => resources.cpu = reader.quantity(node),
            "memory" => resources.memory = reader.quantity(node),
            "gpu" => resources.gpu = reader.quantity(node),
            "requests" | "limits" if node.text().is_none() => {
                reader
                    .complain(*at, "write `cpu`, `memory` and the rest directly under `resources`");
            }
            // Validation would say so too, but only after `4Gi` had failed as an amount.
            key if matches!(key, "mem" | "ram") || closest(key, ["memory"]).is_some() => {
                reader.complain(*at, "did you mean `memory`?");
            }
            key => resources.named.extend(reader.parse(*at, key).zip(reader.quantity(node))),
        }
    });
    resources
}

/// A probe, with its settings beside it, or under `probe` as it is printed.
fn liveness(reader: &mut Reader, node: &Node) -> Option<Liveness> {
    let Value::Map(entries) = &node.value else {
        return reader.expected("a map, such as `{tcp: PORT, every: 10s}`", node);
    };
    let is_setting = |key: &str| matches!(key, "every" | "timeout" | "failures");
    let rest = entries.iter().filter(|entry| !is_setting(&entry.key)).cloned().collect();
    let rest = Node { at: node.at, value: Value::Map(rest) };
    let mut live =
        Liveness::of(probe(reader, node.entry("probe").map_or(&rest, |entry| &entry.node))?);
    reader.entries(node, "a map", |reader, Entry { key, node, .. }| match key.as_str() {
        "every" => live.every = reader.parsed(node).unwrap_or(live.every),
        "timeout" => live.timeout = reader.parsed(node).unwrap_or(live.timeout),
        "failures" => live.failures = reader.count(node).unwrap_or(live.failures),
        _ => {}
    });
    Some(live)
}

pub fn probe(reader: &mut Reader, node: &Node) -> Option<Probe> {
    const FORMS: &str = "one of `{tcp: PORT}`, `{http: URL}` and `{run: COMMAND}`";
    if matches!(&node.value, Value::Map(entries) if entries.len() != 1) {
        return reader.report(node.at, format!("expected exactly {FORMS}"));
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
                    reader.report(*at, format!("unknown probe; did you mean `{meant}`?"))
                }
                None => reader.report(*at, format!("unknown probe; use {FORMS}")),
            },
        };
    });
    probe
}
