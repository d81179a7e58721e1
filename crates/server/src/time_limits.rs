//! Telling whoever has set a timeout which other limits still come first.

use ganger_api as api;
use ganger_core::{BindingLimit, Core, Job, Time};
use ganger_spec::{Name, Span, TaskIx};

use crate::EngineConfig;

const MOST_NAMED: usize = 10;

/// `timeout` has been set for `task`, or else for the job.
pub fn binding(
    (core, now): (&Core, Time),
    engine: &EngineConfig,
    job: &Job,
    task: Option<&Name>,
    timeout: Span,
) -> Vec<api::BindingLimit> {
    let task = task.and_then(|name| job.plan().find_task(name));
    let limits = core.binding_limits(now, job, task, timeout);
    let mut limits: Vec<_> = limits.into_iter().map(|limit| describe(job, limit)).collect();
    if let Some(task) = task.filter(|_| !engine.is_local()) {
        limits.extend(pod_deadline(core, job, task).filter(|it| it.limit < timeout));
    }
    limits.sort_by_key(|it| it.limit);
    limits.truncate(MOST_NAMED);
    limits
}

fn describe(job: &Job, limit: BindingLimit) -> api::BindingLimit {
    let id = job.record().id;
    let (task, limit, message) = match limit {
        BindingLimit::Job(limit) => {
            let message = format!(
                "the job's timeout of {limit} still binds; `ganger update {id} --timeout` changes it"
            );
            (None, limit, message)
        }
        BindingLimit::Task(task, limit) => {
            let name = job.plan().task_name(task);
            let message = format!(
                "{name}'s own timeout of {limit} still binds; `ganger update {id}/{name} --timeout` changes it"
            );
            (Some(name), limit, message)
        }
        BindingLimit::Overdue(task, limit) => {
            let name = job.plan().task_name(task);
            (Some(name), limit, format!("a policy still acts once {name} has taken {limit}"))
        }
    };
    api::BindingLimit { task: task.cloned(), limit, message }
}

/// Kubernetes lets nobody put off the deadline of a pod that exists.
fn pod_deadline(core: &Core, job: &Job, task: TaskIx) -> Option<api::BindingLimit> {
    let (name, limit) =
        (job.plan().task_name(task), ganger_kube::pod_deadline(job.plan().task(task))?);
    core.slots_of(job).find(|slot| slot.task == task)?;
    let message = format!(
        "the pods that {name} has now keep their activeDeadlineSeconds, which Kubernetes cannot raise; its template has {limit}"
    );
    Some(api::BindingLimit { task: Some(name.clone()), limit, message })
}
