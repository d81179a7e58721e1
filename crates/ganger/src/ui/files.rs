//! Job files, which clients read and print and the server does not.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
};
use ganger_jobfile::{Contents, Purpose, Source};
use ganger_spec::JobId;
use serde_json::{Value, json};

use crate::{
    client::Client,
    commands::{
        file::{self, Sorted},
        request,
    },
    error::Result,
};

/// Does what `ganger submit` would, or `ganger apply` if the file has only what lasts.
pub async fn submit(State(client): State<Client>, body: Bytes) -> Result<Json<Value>> {
    let source = Source::decode(&body, "pasted.yaml")?;
    // Of the purposes that take every kind, it is the one that refuses what could not run.
    let Contents { documents, warnings } =
        file::parse(&client, Purpose::Convert.into(), &[source]).await?;
    let warnings: Vec<_> = warnings.iter().map(ToString::to_string).collect();
    let Sorted { jobs, lasting } = file::sort(documents).with_schedules_stored();

    let applied = request::apply(&client, lasting).await?;
    let jobs = match jobs.is_empty() {
        true => Vec::new(),
        false => client.submit(&request::for_jobs(&client, jobs, None)?).await?,
    };
    Ok(Json(json!({"jobs": jobs, "applied": applied, "warnings": warnings})))
}

pub async fn show(State(client): State<Client>, Path(job): Path<JobId>) -> Result<Json<String>> {
    Ok(Json(ganger_jobfile::print(&client.spec(&job.into()).await?)))
}
