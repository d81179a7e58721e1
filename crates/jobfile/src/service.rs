//! Reads a document as a service, which has one task's fields beside a job's.

use ganger_spec::{Balancer, JobSpec, Name, ServiceSpec, TaskSpec, closest};
use indexmap::IndexMap;

use crate::{
    fields::{Level, is_common},
    job,
    reader::Reader,
    task,
    tree::{Entry, Node},
};

/// The service is whole and valid only if no fault was added.
pub fn read(reader: &mut Reader, document: &Node, default_name: &Name) -> ServiceSpec {
    let job = JobSpec::new(default_name.clone(), IndexMap::new());
    let mut service = ServiceSpec { job, deploy: <_>::default(), balancer: None };
    let mut task = TaskSpec::default();
    reader.entries(document, "a service", |reader, entry| match entry.key.as_str() {
        key if is_common(key) => {}
        "deploy" | "balancer" if entry.node.is_null() => {}
        "deploy" => service.deploy = reader.typed(&entry.node).unwrap_or_default(),
        "balancer" => service.balancer = Some(balancer(reader, &entry.node)),
        "tasks" => {
            reader.complain(entry.at, "a service is one task: write `run` and the rest at the top")
        }
        key if ServiceSpec::FOREIGN_FIELDS.contains(&key) => {
            reader.complain(entry.at, format!("a service cannot have `{key}`"))
        }
        "env" | "workdir" | "shell" | "kubernetes" => job::field(reader, entry, &mut service.job),
        key if Level::Task.has(key) => task::field(reader, entry, &mut task),
        key if Level::Job.has(key) => job::field(reader, entry, &mut service.job),
        key => reader.complain(entry.at, refuse(key)),
    });
    service.job.tasks.insert(service.job.name.clone(), task);
    reader.add_problems(document, service.problems());
    service
}

fn refuse(key: &str) -> String {
    let synonym = match key {
        "instances" | "count" | "scale" => Some("replicas"),
        "strategy" | "rollout" => Some("deploy"),
        "readiness" | "health" | "healthcheck" => Some("ready"),
        "liveness" => Some("live"),
        _ => closest(key, ["deploy", "balancer", "name", "queue", "priority", "labels"]),
    };
    synonym.map_or_else(
        || Level::Task.refuse(key),
        |meant| format!("unknown field `{key}`; did you mean `{meant}`?"),
    )
}

fn balancer(reader: &mut Reader, node: &Node) -> Balancer {
    let mut balancer = Balancer::default();
    reader.entries(node, "`{run: COMMAND}` or `{http: URL}`", |reader, Entry { key, at, node }| {
        match key.as_str() {
            "run" => balancer.run = task::command(reader, node),
            "http" => balancer.http = reader.text(node),
            "drain" => balancer.drain = reader.parsed(node),
            key => reader.complain(*at, format!("unknown field `{key}`; use run, http, drain")),
        }
    });
    balancer
}
