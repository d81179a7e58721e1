//! Routes that describe jobs.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use ganger_api::{
    AttemptsQuery, Error, Job, JobBrief, JobDetail, JobQuery, ListQuery, PastAttempt, ReplicaPage,
    ReplicaState, ReplicasQuery, Why,
};
use ganger_controller::{history, load, unavailable, view::locate_replicas};
use ganger_spec::JobSpec;
use serde::Serialize;

use super::http::{JobPath, Params, Refusals, Refused, Reply};
use crate::{
    access::Caller,
    original,
    os::blocking,
    term::{StoreView, Term},
};

/// List jobs, newest first
#[utoipa::path(get, path = "/v1/jobs", params(ListQuery), responses((status = 200, body = Vec<Job>), Refusals))]
pub async fn list(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Params(query): Params<ListQuery>,
) -> Result<Response, Refused> {
    Ok(to_response(term.list::<Job>(&caller, query).await?).await?)
}

/// List jobs in brief, newest first
#[utoipa::path(get, path = "/v1/briefs", params(ListQuery), responses((status = 200, body = Vec<JobBrief>), Refusals))]
pub async fn list_briefs(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Params(query): Params<ListQuery>,
) -> Result<Response, Refused> {
    let mut briefs = term.list(&caller, query).await?;
    for brief in &mut briefs {
        caller.redact_brief(brief);
    }
    Ok(to_response(briefs).await?)
}

/// Writes out a long reply on another thread than the one that serves every request.
async fn to_response(reply: impl Serialize + Send + 'static) -> Result<Response, Error> {
    blocking(move || Ok(Json(reply).into_response())).await
}

/// Describe a job and its tasks
#[utoipa::path(get, path = "/v1/jobs/{job}", params(JobPath, JobQuery), responses((status = 200, body = JobDetail), Refusals))]
pub async fn job(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<JobQuery>,
) -> Reply<JobDetail> {
    Ok(Json(term.detail(&caller, term.id_of(&caller, job).await?, None, query).await?))
}

/// Say why a job waits, or why it ended as it did
#[utoipa::path(get, path = "/v1/jobs/{job}/why", params(JobPath), responses((status = 200, body = Why), Refusals))]
pub async fn why(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Reply<Why> {
    Ok(Json(term.view(term.id_of(&caller, job).await?, |view| Ok(view.why())).await?))
}

/// List a job's replicas
#[utoipa::path(get, path = "/v1/jobs/{job}/replicas", params(JobPath, ReplicasQuery), responses((status = 200, body = ReplicaPage), Refusals))]
pub async fn replicas(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<ReplicasQuery>,
) -> Result<Response, Refused> {
    let is_lookup = query.state.is_none() && query.limit == Some(1);
    let read = move |term: &Term, store: &StoreView| {
        let record = history::find(store, &caller.name, &job)?;
        let id = record.id;
        let owner = record.owner.clone();
        let mut page = ganger_controller::replicas::page(store, term.clock.now(), record, &query)?;
        for replica in &mut page.replicas {
            caller.redact_replica(&owner, replica);
        }
        Ok((id, page))
    };
    let (id, mut page) = if is_lookup { term.read(read).await? } else { term.scan(read).await? };
    if page.replicas.iter().any(|replica| replica.state == ReplicaState::Running) {
        let located = term.controller.ask(move |thread| {
            let core = thread.controller.core();
            if let Some(job) = core.job(id) {
                locate_replicas(core, job, &mut page.replicas);
            }
            Ok(page)
        });
        page = located.await?;
    }
    Ok(to_response(page).await?)
}

/// List a job's attempts that are over, by task, index and number
#[utoipa::path(get, path = "/v1/jobs/{job}/attempts", params(JobPath, AttemptsQuery), responses((status = 200, body = Vec<PastAttempt>), Refusals))]
pub async fn attempts(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<AttemptsQuery>,
) -> Result<Response, Refused> {
    let id = term.id_of(&caller, job).await?;
    let plan = term.plan(id).await?;
    let attempts =
        term.scan(move |_, store| ganger_controller::attempts::list(store, id, &plan, &query));
    Ok(to_response(attempts.await?).await?)
}

/// Give the job as it was submitted, without the submitter's environment
#[utoipa::path(get, path = "/v1/jobs/{job}/spec", params(JobPath), responses((status = 200, body = JobSpec), Refusals))]
pub async fn spec(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Result<Response, Refused> {
    let id = term.id_of(&caller, job).await?;
    let plan = term.plan(id).await?;
    Ok(blocking(move || Ok(Json(plan.spec()).into_response())).await?)
}

/// Give the job as it is now, in a form that can be submitted again from any folder
///
/// It has the changes of `update`, and its folder as `workdir`. It lacks the submitter's environment.
#[utoipa::path(get, path = "/v1/jobs/{job}/file", params(JobPath), responses((status = 200, body = JobSpec), Refusals))]
pub async fn file(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
) -> Result<Response, Refused> {
    let read = term.read(move |term, store| {
        let record = history::find(store, &caller.name, &job)?;
        let job = ganger_core::Job::restore(load::job(store, record).map_err(unavailable)?);
        Ok(Json(original::job_file(&job, &term.server)).into_response())
    });
    Ok(read.await?)
}
