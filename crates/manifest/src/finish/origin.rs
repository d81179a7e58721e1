//! Finding the field of a manifest that a fault in its translated job comes from.

use ganger_spec::{JobSpec, Problem};

use crate::{pod::Pod, read::Field};

/// Records the problem as an error at its field. `pods` are in the order of the job's tasks, and
/// `spec` is the manifest's.
pub fn report<'a>(problem: &Problem, job: &JobSpec, pods: &[Pod<'a>], spec: &Field<'a>) {
    let path: Vec<_> = problem.path.0.iter().map(String::as_str).collect();
    let pod = match path[..] {
        ["tasks", task, ..] => job.tasks.get_index_of(task).map(|position| &pods[position]),
        _ => None,
    };
    let exact = match pod {
        Some(pod) => in_pod(pod, &path[2..]),
        None => in_job(spec, &path),
    };
    match exact {
        Some(field) => field.error(&problem.message),
        None => pod.map_or(spec, |pod| &pod.template).error(format!("once translated, {problem}")),
    }
}

fn in_job<'a>(spec: &Field<'a>, path: &[&str]) -> Option<Field<'a>> {
    let metadata = spec.top().get("metadata");
    let schedule = spec.top().get("spec");
    Some(match path {
        ["name"] => metadata.get("name"),
        ["labels"] => metadata.get("labels"),
        ["labels", key] => metadata.get("labels").get(key),
        ["schedule", "time_zone"] => schedule.get("timeZone"),
        ["schedule", "start_within"] => schedule.get("startingDeadlineSeconds"),
        ["schedule", ..] => schedule.get("schedule"),
        ["policies", ..] => spec.get("policies").present()?,
        ["succeed_when", ..] => spec.get("successPolicy").present()?,
        _ => return None,
    })
}

fn in_pod<'a>(pod: &Pod<'a>, path: &[&str]) -> Option<Field<'a>> {
    let spec = pod.template.get("spec");
    let container = |list, position| spec.get(list).items().into_iter().nth(position);
    match path {
        ["init", position, rest @ ..] => {
            in_container(&container("initContainers", position.parse().ok()?)?, rest)
        }
        ["processes", position, rest @ ..] => {
            // The main container has moved to the front.
            let position = match position.parse().ok()? {
                0 => pod.main,
                ahead if ahead <= pod.main => ahead - 1,
                behind => behind,
            };
            in_container(&container("containers", position)?, rest)
        }
        ["timeout"] => spec.get("activeDeadlineSeconds").present(),
        ["hostnames"] => spec.get("hostname").present().or(spec.get("subdomain").present()),
        ["host_aliases"] => spec.get("hostAliases").present(),
        ["placement", ..] => spec.get("nodeSelector").present(),
        ["replicas" | "gang" | "parallelism" | "policies" | "after" | "after_any", ..] => {
            Some(pod.template.parent())
        }
        _ => in_container(&container("containers", pod.main)?, path),
    }
}

fn in_container<'a>(container: &Field<'a>, path: &[&str]) -> Option<Field<'a>> {
    let field = |key| container.get(key).present();
    let found = match path {
        ["image"] => field("image"),
        ["run"] => field("command").or(field("args")),
        ["args"] => field("args"),
        ["workdir"] => field("workingDir"),
        ["env", name] => {
            let mut entries = container.get("env").items().into_iter();
            entries.rfind(|entry| entry.get("name").text() == Some(name)).or(field("envFrom"))
        }
        ["mounts"] => field("volumeMounts"),
        ["mounts", position] => {
            container.get("volumeMounts").items().into_iter().nth(position.parse().ok()?)
        }
        ["ready", ..] => field("readinessProbe").or(field("startupProbe")),
        ["resources", ..] => field("resources"),
        ["container", ..] => field("securityContext"),
        _ => return None,
    };
    found.or_else(|| Some(container.clone()))
}
