//! Routes that change jobs. Each answers only once its change is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Cancel, Error, Job, JobUpdate, Part, Submit, SubmitQuery, UpdatedJob};
use ganger_controller::{find_part, history, plan_rerun};
use ganger_core::{Command, Plan};
use ganger_engine::log;
use ganger_spec::{JobRef, validate_request};

use super::http::{JobPath, MeasuredPayload, Params, Payload, Refusals, Reply};
use crate::{
    access::Caller,
    admission,
    app::{App, blocking},
    driver::Control,
    quota, time_limits,
};

/// Submit jobs
#[utoipa::path(post, path = "/v1/jobs", params(SubmitQuery), request_body = Submit, responses((status = 200, body = Vec<Job>), Refusals))]
pub async fn submit(
    State(app): State<Arc<App>>,
    caller: Caller,
    Params(query): Params<SubmitQuery>,
    MeasuredPayload { value: request, is_small }: MeasuredPayload<Submit>,
) -> Reply<Vec<Job>> {
    let (host, submitter) = (Arc::clone(&app.host), caller.clone());
    let is_quick = is_small && admission::is_quick(&request, &host.engine);
    let check = move || {
        validate_request(request.jobs.iter(), &request.env).map_err(Error::invalid)?;
        admission::accept(request, &submitter, &host)
    };
    let accepted = if is_quick { check() } else { blocking(check).await }?;
    quota::check(&app.host, &caller).await?;
    let (submitter, shelf, logs) = (caller.clone(), app.host.shelf(), app.host.logs.clone());
    let submit = move |control: &mut Control, now| {
        accepted
            .plans
            .iter()
            .try_for_each(|it| submitter.check_priority_of(control.core(), it.spec()))?;
        // On the controller's thread, which is the one that deletes snapshots.
        if let Some(snapshot) =
            accepted.plans.first().and_then(|it| it.submission.snapshot.as_ref())
        {
            super::snapshots::find(&shelf, snapshot)?;
        }
        let jobs = control.submit(now, accepted)?;
        if query.attached == Some(true) {
            for job in &jobs {
                // A disk that refuses this has no room for a log that would need it.
                let _ = log::Attachment::expect(&log::path(&logs, *job), &jobs);
            }
        }
        Ok(jobs)
    };
    Ok(Json(app.driver.change(&caller, submit).await?))
}

async fn command(
    app: Arc<App>,
    caller: Caller,
    job: JobRef,
    command: impl FnOnce(Option<&Plan>) -> Result<Command, Error> + Send + 'static,
) -> Reply<Job> {
    let namespace = caller.name.clone();
    let changed = app.driver.change(&caller, move |control, now| {
        let record = control.find_one(&namespace, &job)?;
        control.command(now, &record, command).map(|()| vec![record.id])
    });
    Ok(Json(changed.await?.remove(0)))
}

/// Cancel a job, a task or a replica
///
/// It answers once the request is stored. The job is `finishing` until its processes are gone.
#[utoipa::path(post, path = "/v1/jobs/{job}/cancel", params(JobPath), request_body = Cancel, responses((status = 200, body = Job), Refusals))]
pub async fn cancel(
    State(app): State<Arc<App>>,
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
    command(app, caller, job, cancel).await
}

/// Stop a job's tasks and requeue them
#[utoipa::path(post, path = "/v1/jobs/{job}/suspend", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn suspend(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    command(app, caller, job, |_| Ok(Command::Suspend)).await
}

/// Let a suspended job run
#[utoipa::path(post, path = "/v1/jobs/{job}/resume", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn resume(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    let id = app.id_of(&caller, job).await?;
    command(app, caller, id.into(), |_| Ok(Command::Resume)).await
}

/// Change the priority, timeout, parallelism or queue of a job that has not ended
#[utoipa::path(post, path = "/v1/jobs/{job}/update", params(JobPath), request_body = JobUpdate, responses((status = 200, body = UpdatedJob), Refusals))]
pub async fn update(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(update): Payload<JobUpdate>,
) -> Reply<UpdatedJob> {
    update.queue.iter().try_for_each(|queue| caller.check_queue(queue))?;
    let (asker, host) = (caller.clone(), Arc::clone(&app.host));
    let change = move |control: &mut Control, now| {
        let record = control.find_one(&asker.name, &job)?;
        let (queue, priority) = (
            update.queue.as_ref().unwrap_or(&record.queue),
            update.priority.unwrap_or(record.priority),
        );
        if *queue != record.queue || priority > record.priority {
            asker.check_priority(control.core().queue_spec(queue), priority)?;
        }
        control.on_behalf_of(asker.name, |it| it.update(now, &record, update.clone()))?;
        let (core, task) = (control.core(), update.task.as_ref());
        let limits = core.job(record.id).zip(update.timeout).map(|(job, timeout)| {
            time_limits::binding((core, now), &host.engine, job, task, timeout)
        });
        Ok((record.id, limits.unwrap_or_default()))
    };
    let updated = app.driver.change_then(change, |driver, (id, binding_limits)| {
        Ok(UpdatedJob { job: driver.control.summary(driver.clock.now(), id)?, binding_limits })
    });
    Ok(Json(updated.await?))
}

/// Open a new run of a finished job, with what did not succeed
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(JobPath), request_body = Part, responses((status = 200, body = Job), Refusals))]
pub async fn retry(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Payload(part): Payload<Part>,
) -> Reply<Job> {
    let asker = caller.clone();
    let plan = app.read(move |app, store| {
        let rerun = plan_rerun(store, history::find(store, &asker.name, &job)?, &part)?;
        admission::check_retry(rerun.plan(), &asker, &app.host.engine).map(|()| rerun)
    });
    let rerun = plan.await?;
    let id = rerun.record().id;
    let changed = app
        .driver
        .change(&caller, move |control, now| control.retry(now, rerun).map(|()| vec![id]));
    Ok(Json(changed.await?.remove(0)))
}

/// Remove a finished job and its logs
#[utoipa::path(delete, path = "/v1/jobs/{job}", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn remove(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Job> {
    let (namespace, deed) = (caller.name.clone(), format!("remove the job {job}"));
    let remove = move |control: &mut Control, now| {
        let record = control.find_one(&namespace, &job)?;
        let last = control.summary(now, record.id)?;
        control.remove(&record).map(|()| last)
    };
    Ok(Json(app.driver.administer(&caller, deed, remove, |_, last| Ok(last)).await?))
}
