//! Routes that describe jobs.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use ganger_api::{
    AttemptsQuery, Job, JobDetail, JobQuery, ListQuery, PastAttempt, ReplicaPage, ReplicasQuery,
    Why,
};
use ganger_control::{history, view::JobView};
use ganger_spec::JobSpec;

use super::http::{JobPath, Params, Refusals, Refused, Reply};
use crate::{
    access::Caller,
    app::{App, blocking},
};

/// List jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", params(ListQuery), responses((status = 200, body = Vec<Job>), Refusals))]
pub async fn list(
    State(app): State<Arc<App>>,
    caller: Caller,
    Params(query): Params<ListQuery>,
) -> Reply<Vec<Job>> {
    let mut jobs = app.read(move |_, store| history::list(store, &caller.name, &query)).await?;
    if jobs.iter().all(|job| job.state.is_final()) {
        return Ok(Json(jobs));
    }
    let explained = app.driver.ask(move |driver| {
        let (core, now) = (driver.control.core(), driver.clock.now());
        for listed in &mut jobs {
            let view = core.job(listed.id).map(|job| JobView { job, live: Some((core, now)) });
            // One that has moved on since would no longer match the filter.
            if let Some(fresh) = view.map(JobView::summary).filter(|it| it.state == listed.state) {
                *listed = fresh;
            }
        }
        Ok(jobs)
    });
    Ok(Json(explained.await?))
}

/// Describe a job and its tasks
#[utoipa::path(get, path = "/v1/jobs/{job}", params(JobPath, JobQuery), responses((status = 200, body = JobDetail), Refusals))]
pub async fn job(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<JobQuery>,
) -> Reply<JobDetail> {
    Ok(Json(app.detail(&caller, app.id_of(&caller, job).await?, None, query).await?))
}

/// Say why a job waits, or why it ended as it did
#[utoipa::path(get, path = "/v1/jobs/{job}/why", params(JobPath), responses((status = 200, body = Why), Refusals))]
pub async fn why(State(app): State<Arc<App>>, caller: Caller, JobPath(job): JobPath) -> Reply<Why> {
    Ok(Json(app.view(app.id_of(&caller, job).await?, |view| Ok(view.why())).await?))
}

/// List a job's replicas
#[utoipa::path(get, path = "/v1/jobs/{job}/replicas", params(JobPath, ReplicasQuery), responses((status = 200, body = ReplicaPage), Refusals))]
pub async fn replicas(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<ReplicasQuery>,
) -> Reply<ReplicaPage> {
    let page = app.read(move |app, store| {
        let record = history::find(store, &caller.name, &job)?;
        let owner = record.owner.clone();
        let mut page = ganger_control::replicas::page(store, app.clock.now(), record, &query)?;
        page.replicas.iter_mut().for_each(|replica| caller.redact_replica(&owner, replica));
        Ok(page)
    });
    Ok(Json(page.await?))
}

/// List a job's attempts that are over, by task, index and number
#[utoipa::path(get, path = "/v1/jobs/{job}/attempts", params(JobPath, AttemptsQuery), responses((status = 200, body = Vec<PastAttempt>), Refusals))]
pub async fn attempts(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<AttemptsQuery>,
) -> Reply<Vec<PastAttempt>> {
    let id = app.id_of(&caller, job).await?;
    let plan = app.plan(id).await?;
    Ok(Json(
        app.read(move |_, store| ganger_control::attempts::list(store, id, &plan, &query)).await?,
    ))
}

/// Give the job as it was submitted, without the submitter's environment
#[utoipa::path(get, path = "/v1/jobs/{job}/spec", params(JobPath), responses((status = 200, body = JobSpec), Refusals))]
pub async fn spec(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Result<Response, Refused> {
    let id = app.id_of(&caller, job).await?;
    let plan = app.plan(id).await?;
    Ok(blocking(move || Ok(Json(plan.spec()).into_response())).await?)
}
