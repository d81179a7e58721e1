//! The requests that carry a file's documents, with what they take from this process.

use ganger_api::{Applied, Apply, Submit};
use ganger_spec::{Digest, JobSpec};

use super::submit::{environment, folder, key};
use crate::{client::Client, error::Result};

/// Sends nothing if there is nothing to apply.
pub async fn apply(client: &Client, lasting: Apply) -> Result<Vec<Applied>> {
    if lasting.is_empty() {
        return Ok(Vec::new());
    }
    client.apply(&Apply { folder: folder_for(client)?, ..lasting }).await
}

pub fn for_jobs(client: &Client, jobs: Vec<JobSpec>, snapshot: Option<Digest>) -> Result<Submit> {
    let folder = folder_for(client)?;
    let captures = folder.is_some() && jobs.iter().any(JobSpec::captures_env);
    let env = captures.then(environment).unwrap_or_default();
    Ok(Submit { jobs, folder, env, key: Some(key()?), snapshot })
}

/// `None` if our folder means nothing where the server runs its tasks.
fn folder_for(client: &Client) -> Result<Option<String>> {
    client.runs_tasks_here().then(folder).transpose()
}
