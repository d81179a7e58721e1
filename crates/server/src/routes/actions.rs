//! Routes that change jobs. Each answers only once its change is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Cancel, Error, Job, JobUpdate, Part, Submit};
use ganger_control::{Accepted, find_part, history, plan_rerun};
use ganger_core::{Command, Plan, Submission};
use ganger_spec::{Env, JobRef, Name, validate};

use super::http::{JobPath, Payload, Refusals, Reply};
use crate::app::{App, blocking};

const LONGEST_KEY: usize = 256;
/// With more tasks than this, a request is checked on another thread.
const QUICK_TO_CHECK: usize = 100;

fn accept(request: Submit, user: Name) -> Result<Accepted, Error> {
    let Submit { jobs, folder, mut env, key } = request;
    if jobs.is_empty() {
        return Err(Error::invalid("jobs: there is no job"));
    }
    if !folder.starts_with('/') || folder.contains('\0') {
        return Err(Error::invalid("folder: must be an absolute path"));
    }
    if key
        .as_ref()
        .is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY || key.contains('\0'))
    {
        return Err(Error::invalid(format!("key: must have 1 to {LONGEST_KEY} bytes, and no NUL")));
    }
    if env.iter().any(|(name, value)| name.contains(['=', '\0']) || value.contains('\0')) {
        return Err(Error::invalid(
            "env: a name cannot hold `=`, and neither it nor a value a NUL",
        ));
    }
    env.retain(|name, _| !ganger_local::is_attempt_variable(name));
    let plans = jobs.into_iter().map(|spec| {
        let problems: Vec<_> = validate(&spec).iter().map(ToString::to_string).collect();
        if !problems.is_empty() {
            return Err(Error::invalid(format!("{}: {}", spec.name, problems.join("; "))));
        }
        let captured = if spec.captures_env() { env.clone() } else { Env::new() };
        Ok(Arc::new(Plan::new(Submission {
            spec,
            folder: folder.clone(),
            captured,
            runtime: None,
            secret: None,
        })))
    });
    Ok(Accepted {
        plans: plans.collect::<Result<_, _>>()?,
        namespace: user.clone(),
        owner: user,
        key,
    })
}

/// Submit jobs
#[utoipa::path(post, path = "/v1/jobs", request_body = Submit, responses((status = 200, body = Vec<Job>), Refusals))]
pub async fn submit(
    State(app): State<Arc<App>>,
    Payload(request): Payload<Submit>,
) -> Reply<Vec<Job>> {
    let size = |task: &ganger_spec::TaskSpec| 1 + task.each.as_ref().map_or(0, Vec::len);
    let size: usize = request.jobs.iter().flat_map(|job| job.tasks.values()).map(size).sum();
    let user = app.user.clone();
    let check = move || accept(request, user);
    let accepted = if size <= QUICK_TO_CHECK { check() } else { blocking(check).await }?;
    Ok(Json(app.driver.change(move |control, now| control.submit(now, accepted)).await?))
}

async fn command(
    app: Arc<App>,
    job: JobRef,
    command: impl FnOnce(Option<&Plan>) -> Result<Command, Error> + Send + 'static,
) -> Reply<Job> {
    let namespace = app.user.clone();
    let changed = app.driver.change(move |control, now| {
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
    command(app, job, cancel).await
}

/// Stop a job's tasks and requeue them
#[utoipa::path(post, path = "/v1/jobs/{job}/suspend", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn suspend(State(app): State<Arc<App>>, JobPath(job): JobPath) -> Reply<Job> {
    command(app, job, |_| Ok(Command::Suspend)).await
}

/// Let a suspended job run
#[utoipa::path(post, path = "/v1/jobs/{job}/resume", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn resume(State(app): State<Arc<App>>, JobPath(job): JobPath) -> Reply<Job> {
    let id = app.id_of(job).await?;
    command(app, id.into(), |_| Ok(Command::Resume)).await
}

/// Change the priority of a job that has not ended
#[utoipa::path(post, path = "/v1/jobs/{job}/update", params(JobPath), request_body = JobUpdate, responses((status = 200, body = Job), Refusals))]
pub async fn update(
    State(app): State<Arc<App>>,
    JobPath(job): JobPath,
    Payload(JobUpdate { priority }): Payload<JobUpdate>,
) -> Reply<Job> {
    command(app, job, move |_| Ok(Command::SetPriority(priority))).await
}

/// Open a new run of a finished job, with what did not succeed
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(JobPath), request_body = Part, responses((status = 200, body = Job), Refusals))]
pub async fn retry(
    State(app): State<Arc<App>>,
    JobPath(job): JobPath,
    Payload(part): Payload<Part>,
) -> Reply<Job> {
    let plan = app
        .read(move |app, store| plan_rerun(store, history::find(store, &app.user, &job)?, &part));
    let rerun = plan.await?;
    let id = rerun.record().id;
    let changed =
        app.driver.change(move |control, now| control.retry(now, rerun).map(|()| vec![id]));
    Ok(Json(changed.await?.remove(0)))
}

/// Remove a finished job and its logs
#[utoipa::path(delete, path = "/v1/jobs/{job}", params(JobPath), responses((status = 200, body = Job), Refusals))]
pub async fn remove(State(app): State<Arc<App>>, JobPath(job): JobPath) -> Reply<Job> {
    let namespace = app.user.clone();
    let remove = move |control: &mut crate::driver::Control, now| {
        let record = control.find_one(&namespace, &job)?;
        let last = control.summary(now, record.id)?;
        control.remove(&record).map(|()| last)
    };
    Ok(Json(app.driver.change_then(remove, |_, last| Ok(last)).await?))
}
