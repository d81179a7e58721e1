//! Telling whoever has set a timeout which other limits still come first.

use ganger_api as api;
use ganger_core::{BindingLimit, Core, Job, Time};
use ganger_spec::{Name, Span};

use crate::EngineConfig;

const MOST_NAMED: usize = 10;

/// The limits that come before `timeout`, which has been set for `task`, or else for the job.
pub fn binding(
    core: &Core,
    now: Time,
    engine: &EngineConfig,
    job: &Job,
    task: Option<&Name>,
    timeout: Span,
) -> Vec<api::BindingLimit> {
    let task = task.and_then(|name| job.plan().find_task(name));
    let limits = core.binding_limits(now, job, task, timeout);
    let mut limits: Vec<_> = limits.into_iter().map(|limit| describe(job, limit)).collect();
    if let Some(task) = task
        && let Some(limit) = engine.fixed_deadline(job.plan().task(task))
        && limit < timeout
        && core.allocations_of(job).any(|allocation| allocation.task == task)
    {
        limits.push(fixed_deadline(job.plan().task_name(task), limit));
    }
    limits.sort_by_key(|binding| binding.limit);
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

fn fixed_deadline(name: &Name, limit: Span) -> api::BindingLimit {
    let message = format!(
        "the pods that {name} has now keep their activeDeadlineSeconds, which Kubernetes cannot raise; its template has {limit}"
    );
    api::BindingLimit { task: Some(name.clone()), limit, message }
}
