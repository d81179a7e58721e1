//! Reads a document as a job.

use ganger_spec::{JobSpec, Name, Problem, Schedule, TaskSpec, TemplateSpec, limits, validate};
use indexmap::IndexMap;

use crate::{
    fields::{Level, is_common},
    pod,
    reader::Reader,
    task,
    tree::{Entry, Node, Value},
};

/// The job is whole and valid only if no fault was added.
pub fn read(reader: &mut Reader, document: &Node, default_name: &Name) -> JobSpec {
    let mut job = JobSpec::new(default_name.clone(), IndexMap::new());
    reader.entries(document, "a job: a map with `tasks`", |reader, entry| {
        field(reader, entry, &mut job);
    });
    check(reader, document, &job, || problems(&job));
    job
}

/// What the server would refuse, which includes what `framework` adds, such as ports.
fn problems(job: &JobSpec) -> Vec<Problem> {
    let problems = validate(job);
    if !problems.is_empty() || !job.uses_frameworks() {
        return problems;
    }
    let mut wired = job.clone();
    wired.wire_frameworks();
    validate(&wired)
}

/// A job, with the one field that only a template has.
pub fn template(reader: &mut Reader, document: &Node, default_name: &Name) -> TemplateSpec {
    let mut template =
        TemplateSpec { job: JobSpec::new(default_name.clone(), IndexMap::new()), max_runs: None };
    reader.entries(document, "a template: a map with `tasks`", |reader, entry| {
        match entry.key.as_str() {
            "max_runs" if entry.node.is_null() => {}
            "max_runs" => template.max_runs = reader.count(&entry.node),
            _ => field(reader, entry, &mut template.job),
        }
    });
    check(reader, document, &template.job, || template.problems());
    template
}

fn check(
    reader: &mut Reader,
    document: &Node,
    job: &JobSpec,
    problems: impl FnOnce() -> Vec<Problem>,
) {
    if !job.tasks.is_empty() {
        reader.add_problems(document, problems());
    } else if !reader.has_complained() {
        let at = document.entry("tasks").map_or(document.at, |entry| entry.at);
        reader
            .within("tasks".into(), |reader| reader.complain(at, "a job needs at least one task"));
    }
}

pub fn field(reader: &mut Reader, entry: &Entry, job: &mut JobSpec) {
    let node = &entry.node;
    match entry.key.as_str() {
        key if is_common(key) => {}
        _ if Level::Job.is_unset(entry) => {}
        "name" => job.name = reader.parsed(node).unwrap_or_else(|| job.name.clone()),
        "labels" => job.labels = reader.pairs(node),
        "queue" => job.queue = reader.parsed(node),
        "priority" => job.priority = reader.number_between(node, i32::MIN, i32::MAX),
        "preemptible" => job.preemptible = reader.flag(node),
        "supersede" => job.supersede = reader.text(node),
        "after" => job.after = reader.conditions(node),
        "timeout" => job.timeout = reader.parsed(node),
        "suspend_resets_timeout" => {
            job.suspend_resets_timeout = reader.flag(node).unwrap_or_default();
        }
        "ttl" => job.ttl = reader.parsed(node),
        "max_failures" => job.max_failures = reader.count(node),
        "workdir" => job.workdir = reader.text(node),
        "shell" => job.shell = reader.text(node),
        "capture_env" => job.capture_env = reader.flag(node),
        "env" => job.env = reader.pairs(node),
        "suspended" => job.suspended = reader.flag(node).unwrap_or_default(),
        "schedule" => job.schedule = schedule(reader, node),
        "at" => {
            job.at = reader.text(node).and_then(|text| {
                text.parse().ok().or_else(|| {
                    reader
                        .expected("a time with its offset, such as `2027-03-14T09:00+01:00`", node)
                })
            })
        }
        "log_limit" => job.log_limit = reader.quantity(node),
        "framework" => job.framework = reader.typed(node),
        "on_host" => job.on_host = reader.flag(node).unwrap_or_default(),
        "policies" => job.policies = reader.typed(node).unwrap_or_default(),
        "max_restarts" => job.max_restarts = reader.count(node),
        "succeed_when" => job.succeed_when = reader.typed(node).unwrap_or_default(),
        "files" => job.files = pod::files(reader, node),
        "kubernetes" => job.kubernetes = reader.through_json(node),
        "tasks" => job.tasks = tasks(reader, entry),
        key => reader.complain(entry.at, Level::Job.refuse(key)),
    }
}

fn schedule(reader: &mut Reader, node: &Node) -> Option<Schedule> {
    match node.text() {
        Some(cron) => Some(Schedule { cron: cron.to_owned(), ..Schedule::default() }),
        None => reader.typed(node),
    }
}

fn tasks(reader: &mut Reader, entry: &Entry) -> IndexMap<Name, TaskSpec> {
    let mut tasks = IndexMap::new();
    match &entry.node.value {
        Value::Map(entries) if entries.len() > limits::TASKS => {
            let (count, limit) = (entries.len(), limits::TASKS);
            reader.complain(entry.at, format!("{count} tasks are more than the limit of {limit}"));
        }
        _ => reader.entries(&entry.node, "a map from names to tasks", |reader, entry| {
            let name = reader.parse(entry.at, &entry.key);
            let task = task::read(reader, entry);
            tasks.extend(name.map(|name| (name, task)));
        }),
    }
    tasks
}
