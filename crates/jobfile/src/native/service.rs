//! Reads a document as a service, which has one task's fields beside a job's.

use ganger_spec::{Balancer, Deploy, Name, ServiceSpec, closest};

use super::{common::command, job, task::TASK};
use crate::{
    reader::{Form, Level, Reader, is_common},
    yaml::Node,
};

const BALANCER: Form<Balancer> = Form {
    level: Level::Balancer,
    special: &[("run", |reader, node, balancer| balancer.run = command(reader, node))],
};

/// Reads and validates a service.
pub fn read(reader: &mut Reader, document: &Node, default_name: &Name) -> ServiceSpec {
    let mut of_job = Vec::new();
    let mut of_task = Vec::new();
    let mut deploy = Deploy::default();
    let mut balancer = None;
    for entry in document.entries() {
        if reader.is_full() {
            break;
        }
        let node = &entry.node;
        reader.within(entry.key.clone(), |reader| match entry.key.as_str() {
            key if is_common(key) => {}
            "deploy" | "balancer" if node.is_null() => {}
            "deploy" => deploy = reader.typed(node).unwrap_or_default(),
            "balancer" => {
                balancer = Some(BALANCER.read(reader, node, "`{run: COMMAND}` or `{http: URL}`"));
            }
            // A field that both have, such as `env`, is the job's.
            key if ServiceSpec::JOB_FIELDS.contains(&key) => of_job.push(entry),
            key if ServiceSpec::TASK_FIELDS.contains(&key) => of_task.push(entry),
            key => reader.report(entry.at, refusal(key)),
        });
    }
    let mut job = job::fields(reader, of_job, default_name);
    job.tasks.insert(job.name.clone(), TASK.read_entries(reader, of_task, &[]));
    let service = ServiceSpec { job, deploy, balancer };
    reader.add_problems(document, service.problems());
    service
}

/// What to say about a key that a service does not have.
fn refusal(key: &str) -> String {
    if key == "tasks" {
        return "a service is one task: write `run` and the rest at the top".to_owned();
    }
    if Level::Job.declared().contains(&key) || Level::Task.declared().contains(&key) {
        return format!("a service cannot have `{key}`");
    }
    let meant = match key {
        "instances" | "count" | "scale" => Some("replicas"),
        "strategy" | "rollout" => Some("deploy"),
        "readiness" | "health" | "healthcheck" => Some("ready"),
        "liveness" => Some("live"),
        _ => closest(key, ["deploy", "balancer", "name", "queue", "priority", "labels"]),
    };
    match meant {
        Some(meant) => format!("unknown field `{key}`; did you mean `{meant}`?"),
        None => Level::Task.refuse(key),
    }
}
