//! Routes that change jobs. Each answers only once its change is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Cancel, Error, Job, Submit, SubmitQuery, SuspendQuery};
use ganger_controller::find_part;
use ganger_core::{Command, Plan};
use ganger_engine::log;
use ganger_spec::{JobRef, validate_request};

use super::http::{JobPath, MeasuredPayload, Params, Payload, Refusals, Reply};
use crate::{
    access::Caller,
    admission::{self, quota},
    controller::Controller,
    os::blocking,
    term::Term,
};

/// Submit jobs
#[utoipa::path(post, path = "/v1/jobs", params(SubmitQuery), request_body = Submit, responses((status = 200, body = Vec<Job>), Refusals))]
pub async fn submit(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Params(query): Params<SubmitQuery>,
    MeasuredPayload { value: request, is_small }: MeasuredPayload<Submit>,
) -> Reply<Vec<Job>> {
    let caller = caller.with_groups().await?;
    let server = Arc::clone(&term.server);
    let submitter = caller.clone();
    let is_quick = is_small && admission::is_quick(&request, &server.engine);
    let check = move || {
        validate_request(request.jobs.iter(), &request.env).map_err(Error::invalid)?;
        admission::accept(request, &submitter, &server)
    };
    let accepted = if is_quick { check() } else { blocking(check).await }?;
    quota::check(&term.server, &caller).await?;
    let submitter = caller.clone();
    let archives = term.server.archives();
    let log_dir = term.server.log_dir.clone();
    let submit = move |controller: &mut Controller, now| {
        for plan in &accepted.plans {
            submitter.check_priority_of(controller.core(), plan.spec())?;
        }
        // Only the controller's thread deletes snapshots, so one that is found here stays.
        if let Some(snapshot) =
            accepted.plans.first().and_then(|plan| plan.submission.snapshot.as_ref())
        {
            super::snapshots::find(&archives, snapshot)?;
        }
        let jobs = controller.submit(now, accepted)?;
        if query.attached == Some(true) {
            for job in &jobs {
                // A disk that refuses this has no room for a log that would need it.
                let _ = log::Attachment::expect(&log::path(&log_dir, *job), &jobs);
            }
        }
        Ok(jobs)
    };
    Ok(Json(term.controller.change(&caller, submit).await?))
}

/// Gives a job the command that `command` makes from its plan, which is `None` once it has ended.
async fn command(
    term: Arc<Term>,
    caller: Caller,
    job: JobRef,
    command: impl FnOnce(Option<&Plan>) -> Result<Command, Error> + Send + 'static,
) -> Reply<Job> {
    let namespace = caller.name.clone();
    let changed = term.controller.change(&caller, move |controller, now| {
        let record = controller.find_one(&namespace, &job)?;
        controller.command(now, &record, command).map(|()| vec![record.id])
    });
    Ok(Json(changed.await?.remove(0)))
}

/// Cancel a job, a task or some replicas
///
/// It answers once the request is stored. The job is `finishing` until its processes are gone.
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", params(JobPath), request_body = Cancel, responses((status = 200, body = Job), Refusals))]
pub async fn cancel(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(Cancel { task, index, indexes, force }): Payload<Cancel>,
) -> Reply<Job> {
    if let Some(indexes) = indexes {
        if index.is_some() {
            return Err(Error::invalid("give `index` or `indexes`, not both").into());
        }
        let namespace = caller.name.clone();
        let changed = term.controller.change(&caller, move |controller, now| {
            let record = controller.find_one(&namespace, &job)?;
            controller.cancel_replicas(now, &record, task.as_ref(), indexes, force)?;
            Ok(vec![record.id])
        });
        return Ok(Json(changed.await?.remove(0)));
    }
    let cancel = move |plan: Option<&Plan>| {
        let part = match plan {
            Some(plan) => find_part(plan, task.as_ref(), index)?,
            None if task.is_none() && index.is_none() => None,
            None => return Err(Error::conflict("cannot cancel a part of a job that has ended")),
        };
        Ok(Command::Cancel { part, force })
    };
    command(term, caller, job, cancel).await
}

/// Stop a job's tasks, and hold it until it is resumed
#[utoipa::path(post, path = "/v1/jobs/{job}/suspend", params(JobPath, SuspendQuery), responses((status = 200, body = Job), Refusals))]
pub async fn suspend(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<SuspendQuery>,
) -> Reply<Job> {
    let suspend =
        if query.if_waiting == Some(true) { Command::SuspendIfWaiting } else { Command::Suspend };
    command(term, caller, job, move |_| Ok(suspend)).await
}

/// Stop a job's attempts, and run them again at no cost in retries
///
/// It answers once the request is stored. From then on it makes no difference how they exit. A job
/// that waits is left as it is.
#[utoipa::path(post, path = "/v1/jobs/{job}/requeue", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn requeue(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    command(term, caller, job, |_| Ok(Command::Requeue)).await
}

/// Let a suspended job run
#[utoipa::path(post, path = "/v1/jobs/{job}/resume", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn resume(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    let id = term.id_of(&caller, job).await?;
    command(term, caller, id.into(), |_| Ok(Command::Resume)).await
}

/// Remove a finished job and its logs
#[utoipa::path(delete, path = "/v1/jobs/{job}", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn remove(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    let namespace = caller.name.clone();
    let action = format!("remove the job {job}");
    let remove = move |controller: &mut Controller, now| {
        let record = controller.find_one(&namespace, &job)?;
        let last = controller.summary(now, record.id)?;
        controller.remove(&record).map(|()| last)
    };
    Ok(Json(term.controller.administer(&caller, action, remove, |_, last| Ok(last)).await?))
}
