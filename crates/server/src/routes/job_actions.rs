//! Routes that change jobs. Each answers only once its change is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Cancel, Error, Job, JobUpdate, Part, Submit, SubmitQuery, UpdatedJob};
use ganger_controller::{find_part, history, plan_rerun};
use ganger_core::{Command, Plan};
use ganger_engine::log;
use ganger_spec::{JobRef, validate_request};

use super::{
    http::{JobPath, MeasuredPayload, Params, Payload, Refusals, Reply},
    time_limits,
};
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

/// Cancel a job, a task or a replica
///
/// It answers once the request is stored. The job is `finishing` until its processes are gone.
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", params(JobPath), request_body = Cancel, responses((status = 200, body = Job), Refusals))]
pub async fn cancel(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(Cancel { task, index, force }): Payload<Cancel>,
) -> Reply<Job> {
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

/// Stop a job's tasks and requeue them
#[utoipa::path(post, path = "/v1/jobs/{job}/suspend", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn suspend(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    command(term, caller, job, |_| Ok(Command::Suspend)).await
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

/// Change the priority, timeout, parallelism or queue of a job that has not ended
#[utoipa::path(post, path = "/v1/jobs/{job}/update", params(JobPath), request_body = JobUpdate, responses((status = 200, body = UpdatedJob), Refusals))]
pub async fn update(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(update): Payload<JobUpdate>,
) -> Reply<UpdatedJob> {
    if let Some(queue) = &update.queue {
        caller.check_queue(queue)?;
    }
    let actor = caller.clone();
    let server = Arc::clone(&term.server);
    let change = move |controller: &mut Controller, now| {
        let record = controller.find_one(&actor.name, &job)?;
        let queue = update.queue.as_ref().unwrap_or(&record.queue);
        let priority = update.priority.unwrap_or(record.priority);
        if *queue != record.queue || priority > record.priority {
            actor.check_priority(controller.core().queue_spec(queue), priority)?;
        }
        controller.on_behalf_of(actor.name, |controller| {
            controller.update(now, &record, update.clone())
        })?;
        let core = controller.core();
        let mut limits = Vec::new();
        if let Some(timeout) = update.timeout
            && let Some(job) = core.job(record.id)
        {
            limits =
                time_limits::binding(core, now, &server.engine, job, update.task.as_ref(), timeout);
        }
        Ok((record.id, limits))
    };
    let updated = term.controller.change_then(change, |thread, (id, binding_limits)| {
        Ok(UpdatedJob { job: thread.controller.summary(thread.clock.now(), id)?, binding_limits })
    });
    Ok(Json(updated.await?))
}

/// Open a new run of a finished job, with what did not succeed
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(JobPath), request_body = Part, responses((status = 200, body = Job), Refusals))]
pub async fn retry(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(part): Payload<Part>,
) -> Reply<Job> {
    let actor = caller.clone();
    let plan = term.read(move |term, store| {
        let rerun = plan_rerun(store, history::find(store, &actor.name, &job)?, &part)?;
        admission::check_retry(rerun.plan(), &actor, &term.server.engine).map(|()| rerun)
    });
    let rerun = plan.await?;
    let id = rerun.record().id;
    let changed = term
        .controller
        .change(&caller, move |controller, now| controller.retry(now, rerun).map(|()| vec![id]));
    Ok(Json(changed.await?.remove(0)))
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
