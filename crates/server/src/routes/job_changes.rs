//! Routes that change what a job asks for, or what it runs. Each answers only once its change is on
//! disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{BindingLimit, Error, JobUpdate, Retry, UpdatedJob};
use ganger_controller::{ResourceChange, history, plan_rerun};
use ganger_core::{Amendment, JobRecord, Time};
use ganger_spec::{JobId, JobRef, Name, Span};

use super::{
    http::{JobPath, Payload, Refusals, Reply},
    time_limits,
};
use crate::{
    access::Caller,
    admission::{self, ChangeAdmission, quota},
    controller::{Controller, ControllerThread},
    os::blocking,
    server_state::ServerState,
    term::Term,
};

const MOST_TASKS_NAMED: usize = 100;

/// Change the settings of a job that has not ended, or the ttl of any job
#[utoipa::path(post, path = "/v1/jobs/{job}/update", params(JobPath), request_body = JobUpdate, responses((status = 200, body = UpdatedJob), Refusals))]
pub async fn update(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(update): Payload<JobUpdate>,
) -> Reply<UpdatedJob> {
    let caller = caller.with_groups().await?;
    if let Some(queue) = &update.queue {
        caller.check_queue(queue)?;
    }
    let amendment = plan_resources(&term, &caller, job.clone(), &update).await?;
    let changed_tasks = resized_tasks(amendment.as_ref());
    let server = Arc::clone(&term.server);
    let change = move |controller: &mut Controller, now| {
        let record = controller.find_one(&caller.name, &job)?;
        let queue = update.queue.as_ref().unwrap_or(&record.queue);
        check_priority(
            &caller,
            controller,
            &record,
            queue,
            update.priority.unwrap_or(record.priority),
        )?;
        let groups = caller.groups_as(&record.owner);
        controller.on_behalf_of(caller.name.clone(), |controller| {
            controller.update(now, &caller.name, &record, update.clone(), amendment, groups)
        })?;
        let limits = binding_limits(
            controller,
            now,
            &server,
            record.id,
            update.task.as_ref(),
            update.timeout,
        );
        Ok((record.id, limits, changed_tasks))
    };
    Ok(Json(term.controller.change_then(change, describe).await?))
}

/// Open a new run of a finished job, with what did not succeed
///
/// The request can change the job for this run and later ones.
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(JobPath), request_body = Retry, responses((status = 200, body = UpdatedJob), Refusals))]
pub async fn retry(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(request): Payload<Retry>,
) -> Reply<UpdatedJob> {
    let caller = caller.with_groups().await?;
    // Another file is new work, which a user who is over quota may not bring.
    if request.job.is_some() {
        quota::check(&term.server, &caller).await?;
    }
    let task = request.task.clone();
    let timeout = request.timeout.or(request.task_timeout);
    let actor = caller.clone();
    let planned = term.read(move |term, store| {
        let record = history::find(store, &actor.name, &job)?;
        if request.changes_what_runs() {
            actor.check_may_edit(&record)?;
        }
        let admission = ChangeAdmission { caller: &actor, server: &term.server };
        let rerun = plan_rerun(store, record.clone(), &request, &admission)?;
        admission::check_retry(rerun.plan(), &actor, &term.server.engine)?;
        Ok((record, rerun))
    });
    let (old, rerun) = planned.await?;
    let changed_tasks = resized_tasks(rerun.amendment());
    let server = Arc::clone(&term.server);
    let change = move |controller: &mut Controller, now| {
        check_priority(&caller, controller, &old, &rerun.record().queue, rerun.record().priority)?;
        let groups = caller.groups_as(&old.owner);
        controller.on_behalf_of(caller.name, |controller| controller.retry(now, rerun, groups))?;
        let limits = binding_limits(controller, now, &server, old.id, task.as_ref(), timeout);
        Ok((old.id, limits, changed_tasks))
    };
    Ok(Json(term.controller.change_then(change, describe).await?))
}

/// The job's plan with the update's resources, if it has any.
async fn plan_resources(
    term: &Arc<Term>,
    caller: &Caller,
    job: JobRef,
    update: &JobUpdate,
) -> Result<Option<Amendment>, Error> {
    if update.resources.is_empty() {
        return Ok(None);
    }
    let JobUpdate { task, resources, .. } = update.clone();
    let id = term.id_of(caller, job).await?;
    let change = term.view(id, move |view| ResourceChange::of(view.job, task.as_ref())).await?;
    let caller = caller.clone();
    let server = Arc::clone(&term.server);
    let plan =
        move || change.plan(&resources, &ChangeAdmission { caller: &caller, server: &server });
    blocking(plan).await.map(Some)
}

/// A priority that the job has already is no new claim, unless it moves.
fn check_priority(
    caller: &Caller,
    controller: &Controller,
    old: &JobRecord,
    queue: &Name,
    priority: i32,
) -> Result<(), Error> {
    if *queue != old.queue || priority > old.priority {
        caller.check_priority(controller.core().queue_spec(queue), priority)?;
    }
    Ok(())
}

fn resized_tasks(amendment: Option<&Amendment>) -> Vec<Name> {
    let Some(Amendment { plan, resized, .. }) = amendment else { return Vec::new() };
    resized.iter().take(MOST_TASKS_NAMED).map(|task| plan.task_name(*task).clone()).collect()
}

fn binding_limits(
    controller: &Controller,
    now: Time,
    server: &ServerState,
    id: JobId,
    task: Option<&Name>,
    timeout: Option<Span>,
) -> Vec<BindingLimit> {
    let core = controller.core();
    match core.job(id).zip(timeout) {
        Some((job, timeout)) => time_limits::binding(core, now, &server.engine, job, task, timeout),
        None => Vec::new(),
    }
}

fn describe(
    thread: &mut ControllerThread,
    (id, binding_limits, changed_tasks): (JobId, Vec<BindingLimit>, Vec<Name>),
) -> Result<UpdatedJob, Error> {
    let job = thread.controller.summary(thread.clock.now(), id)?;
    Ok(UpdatedJob { job, binding_limits, changed_tasks })
}
