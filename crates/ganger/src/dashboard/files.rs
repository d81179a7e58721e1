//! Job files, which clients read and print and the server does not.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
};
use ganger_client::Client;
use ganger_jobfile::{Contents, Purpose, Source};
use ganger_spec::JobId;
use serde_json::{Value, json};

use crate::{
    error::Result,
    submission::{files, files::Documents, request},
};

/// Does what `ganger submit` would, or `ganger apply` if the file has no job to submit.
pub async fn submit(State(client): State<Client>, body: Bytes) -> Result<Json<Value>> {
    let source = Source::decode(&body, "pasted.yaml")?;
    // `Convert` is the one purpose that takes every kind, and refuses what could not run.
    let Contents { documents, warnings, notes } =
        files::parse(&client, Purpose::Convert.into(), &[source]).await?;
    let warnings: Vec<_> = notes.iter().chain(&warnings).map(ToString::to_string).collect();
    let Documents { jobs, apply } = Documents::sort(documents).with_schedules_applied();

    let applied = request::apply(&client, apply).await?;
    let jobs = if jobs.is_empty() {
        Vec::new()
    } else {
        client.submit(&request::for_jobs(&client, jobs, None)?.into()).await?
    };
    Ok(Json(json!({"jobs": jobs, "applied": applied, "warnings": warnings})))
}

pub async fn show(State(client): State<Client>, Path(job): Path<JobId>) -> Result<Json<String>> {
    Ok(Json(ganger_jobfile::print(&client.spec(&job.into()).await?)))
}
