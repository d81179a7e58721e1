//! Job files, which clients read and print and the server does not.

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
};
use ganger_api::Submit;
use ganger_jobfile::{Purpose, Source};
use ganger_spec::{JobId, JobSpec, TemplateSpec};
use serde_json::{Value, json};

use crate::{
    client::Client,
    commands::{
        file::{self, Sorted},
        submit,
    },
    error::Result,
};

/// Does what `ganger submit` would, or `ganger apply` if the file has only what lasts.
pub async fn submit(State(client): State<Client>, body: Bytes) -> Result<Json<Value>> {
    let source = Source::decode(&body, "pasted.yaml")?;
    let mut setting = file::setting(&client, Purpose::Check, &source).await?;
    let jobs = file::sort(source.parse(&setting)?.documents).jobs;
    let runs_now = jobs.iter().any(|job| job.schedule.is_none());
    setting.purpose = if runs_now { Purpose::Submit } else { Purpose::Apply };
    let contents = source.parse(&setting)?;
    let warnings: Vec<_> = contents.warnings.iter().map(ToString::to_string).collect();
    let Sorted { mut jobs, mut lasting } = file::sort(contents.documents);
    let schedules = jobs.extract_if(.., |job| job.schedule.is_some());
    lasting.templates.extend(schedules.map(|job| TemplateSpec { job, max_runs: None }));

    let folder = client.runs_tasks_here().then(submit::folder).transpose()?;
    lasting.folder.clone_from(&folder);
    let applied = if lasting.is_empty() { Vec::new() } else { client.apply(&lasting).await? };
    let captures = folder.is_some() && jobs.iter().any(JobSpec::captures_env);
    let env = captures.then(submit::environment).unwrap_or_default();
    let request = Submit { jobs, folder, env, key: Some(submit::key()?), snapshot: None };
    let jobs = if runs_now { client.submit(&request).await? } else { Vec::new() };
    Ok(Json(json!({"jobs": jobs, "applied": applied, "warnings": warnings})))
}

pub async fn show(State(client): State<Client>, Path(job): Path<JobId>) -> Result<Json<String>> {
    Ok(Json(ganger_jobfile::print(&client.spec(&job.into()).await?)))
}
