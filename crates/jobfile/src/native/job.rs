//! Reads a document as a job or a template.

use std::collections::BTreeMap;

use ganger_spec::{
    File, FileSet, JobCondition, JobSpec, Name, Problem, Schedule, TaskSpec, TemplateSpec, limits,
    validate,
};
use indexmap::IndexMap;

use super::{
    common::{command, conditions, name_placeholder, pairs, rename},
    task,
};
use crate::{
    reader::{Form, Level, Reader, is_common},
    yaml::{Entry, Node, Value},
};

const JOB: Form<JobSpec> = Form {
    level: Level::Job,
    special: &[
        ("name", |reader, node, job| rename(reader, node, &mut job.name)),
        ("labels", |reader, node, job| job.labels = pairs(reader, node)),
        ("after", |reader, node, job| {
            job.after = conditions(reader, node, JobCondition::Succeeded)
        }),
        ("after_any", |reader, node, job| {
            job.after_any = conditions(reader, node, JobCondition::Succeeded)
        }),
        // A bare `~` is the home here, and not null.
        ("workdir", |reader, node, job| job.workdir = reader.text(node)),
        ("env", |reader, node, job| job.env = pairs(reader, node)),
        ("schedule", |reader, node, job| job.schedule = schedule(reader, node)),
        ("at", |reader, node, job| job.at = time(reader, node)),
        ("log_limit", |reader, node, job| job.log_limit = reader.quantity(node)),
        ("notify", |reader, node, job| {
            job.notify = if node.is_null() { None } else { command(reader, node) }
        }),
        ("files", |reader, node, job| job.files = files(reader, node)),
        ("kubernetes", |reader, node, job| job.kubernetes = reader.through_json(node)),
    ],
};

/// Reads and validates a job.
pub fn read(reader: &mut Reader, document: &Node, default_name: &Name) -> JobSpec {
    let entries = reader.map(document, "a job: a map with `tasks`");
    let mut job = fields(reader, entries, default_name);
    if has_tasks(reader, document, &job) {
        inherit_replicas(reader, document, &mut job);
        reader.add_problems(document, problems(&job));
    }
    job
}

/// Reads and validates a template, which is a job with one more field.
pub fn template(reader: &mut Reader, document: &Node, default_name: &Name) -> TemplateSpec {
    const MAX_RUNS: &str = "max_runs";
    let entries = document.entries().iter().filter(|entry| entry.key != MAX_RUNS);
    let mut template = TemplateSpec { job: fields(reader, entries, default_name), max_runs: None };
    if let Some(node) = document.get(MAX_RUNS) {
        template.max_runs = reader.within(MAX_RUNS.into(), |reader| reader.typed(node)).flatten();
    }
    if has_tasks(reader, document, &template.job) {
        inherit_replicas(reader, document, &mut template.job);
        reader.add_problems(document, template.problems());
    }
    template
}

/// Reads a job from these entries, without validating it.
pub fn fields<'e>(
    reader: &mut Reader,
    entries: impl IntoIterator<Item = &'e Entry>,
    default_name: &Name,
) -> JobSpec {
    let mut written_tasks = None;
    let mut others = Vec::new();
    for entry in entries {
        if entry.key == "tasks" {
            written_tasks = Some(entry);
        } else if !is_common(&entry.key) {
            others.push(entry);
        }
    }
    let no_tasks =
        Entry { key: "tasks".into(), at: 0, node: Node { at: 0, value: Value::Map([].into()) } };
    let mut job = JOB.read_entries(reader, others, &[name_placeholder(default_name), no_tasks]);
    if let Some(entry) = written_tasks
        && !entry.node.is_null()
    {
        job.tasks = reader.within(entry.key.clone(), |reader| tasks(reader, entry));
    }
    job
}

/// Whether the job has a task. If not, that is reported, unless another problem explains it.
fn has_tasks(reader: &mut Reader, document: &Node, job: &JobSpec) -> bool {
    if job.tasks.is_empty() && !reader.has_reported() {
        let at = document.entry("tasks").map_or(document.at, |entry| entry.at);
        reader.within("tasks".into(), |reader| reader.report(at, "a job needs at least one task"));
    }
    !job.tasks.is_empty()
}

/// The server would do this too, but the command line counts replicas and overrides their variables.
fn inherit_replicas(reader: &mut Reader, document: &Node, job: &mut JobSpec) {
    reader.add_problems(document, job.inherit_replicas().err().into_iter().collect());
}

/// What the server would refuse, which includes what `framework` adds, such as ports.
fn problems(job: &JobSpec) -> Vec<Problem> {
    let problems = validate(job);
    if !problems.is_empty() || !job.uses_frameworks() {
        return problems;
    }
    let mut expanded = job.clone();
    expanded.expand_frameworks();
    validate(&expanded)
}

fn tasks(reader: &mut Reader, entry: &Entry) -> IndexMap<Name, TaskSpec> {
    let mut tasks = IndexMap::new();
    let count = entry.node.entries().len();
    if count > limits::TASKS {
        let message = format!("{count} tasks are more than the limit of {}", limits::TASKS);
        reader.report(entry.at, message);
        return tasks;
    }
    reader.entries(&entry.node, "a map from names to tasks", |reader, entry| {
        let name = reader.parse(entry.at, &entry.key);
        let task = task::read(reader, entry);
        if let Some(name) = name {
            tasks.insert(name, task);
        }
    });
    tasks
}

/// Reads a map, or its `cron` alone.
fn schedule(reader: &mut Reader, node: &Node) -> Option<Schedule> {
    match node.text() {
        Some(cron) => Some(Schedule { cron: cron.to_owned(), ..Schedule::default() }),
        None => reader.typed(node),
    }
}

fn time<T: std::str::FromStr>(reader: &mut Reader, node: &Node) -> Option<T> {
    match reader.text(node)?.parse() {
        Ok(time) => Some(time),
        Err(_) => reader.expected("a time with its offset, such as `2027-03-14T09:00+01:00`", node),
    }
}

/// Reads sets of files, in which a file may be its `text` alone.
fn files(reader: &mut Reader, node: &Node) -> BTreeMap<Name, FileSet> {
    let mut sets = BTreeMap::new();
    reader.entries(node, "a map from names to sets of files", |reader, set| {
        let mut files = FileSet::new();
        reader.entries(&set.node, "a map from paths to files", |reader, entry| {
            let file = match entry.node.text() {
                Some(text) => Some(File { text: text.to_owned(), ..File::default() }),
                None => reader.typed(&entry.node),
            };
            if let Some(file) = file {
                files.insert(entry.key.to_string(), file);
            }
        });
        if let Some(name) = reader.parse(set.at, &set.key) {
            sets.insert(name, files);
        }
    });
    sets
}
