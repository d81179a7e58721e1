//! The requests that carry a file's documents, with what they take from this process.

use std::env;

use ganger_api::{Applied, Apply, Submit};
use ganger_client::{Client, random_key};
use ganger_spec::{Digest, Env, JobSpec};

use crate::{
    background,
    error::{Error, Result},
    output::out,
    systemd::lingering,
};

/// Sends nothing if there is nothing to apply.
pub async fn apply(client: &Client, mut apply: Apply) -> Result<Vec<Applied>> {
    if apply.is_empty() {
        return Ok(Vec::new());
    }
    expand_home(client, jobs_in(&mut apply));
    apply.folder = folder_for(client)?;
    Ok(client.apply(&apply).await?)
}

/// The jobs that services and templates are made from.
pub fn jobs_in(apply: &mut Apply) -> impl Iterator<Item = &mut JobSpec> {
    let of_services = apply.services.iter_mut().map(|service| &mut service.job);
    of_services.chain(apply.templates.iter_mut().map(|template| &mut template.job))
}

/// Sees to what work on this machine needs, before any is handed in.
pub fn prepare_server(client: &Client) {
    if client.shared().is_some() {
        lingering::ensure_for_shared_server();
    } else if let Some(home) = client.home() {
        background::replace_if_lacking(home);
    }
}

pub fn for_jobs(
    client: &Client,
    mut jobs: Vec<JobSpec>,
    snapshot: Option<Digest>,
) -> Result<Submit> {
    expand_home(client, jobs.iter_mut());
    let folder = folder_for(client)?;
    let captures = folder.is_some() && jobs.iter().any(JobSpec::captures_env);
    let env = if captures { environment() } else { Env::new() };
    Ok(Submit { jobs, folder, env, key: Some(random_key()?), snapshot })
}

/// Where our home means nothing, `~` is left to the server.
pub fn expand_home<'j>(client: &Client, jobs: impl Iterator<Item = &'j mut JobSpec>) {
    if let Some(home) = env::home_dir()
        && home.is_absolute()
        && client.runs_tasks_here()
        && let Some(home) = home.to_str()
    {
        for job in jobs {
            job.expand_home(home);
        }
    }
}

/// `None` if our folder means nothing where the server runs its tasks.
fn folder_for(client: &Client) -> Result<Option<String>> {
    if client.runs_tasks_here() { current_folder().map(Some) } else { Ok(None) }
}

pub fn current_folder() -> Result<String> {
    let folder = env::current_dir()
        .map_err(|error| Error::input(format!("cannot use the current folder: {error}")))?;
    folder.into_os_string().into_string().map_err(|folder| {
        Error::input(format!("the name of the current folder, {folder:?}, is not UTF-8"))
    })
}

fn environment() -> Env {
    let mut captured = Env::new();
    for (name, value) in env::vars_os() {
        match (name.to_str(), value.into_string()) {
            // What is captured is stored, and so is in every backup.
            (Some("GANGER_TOKEN" | "GANGER_ETCD_PASSWORD"), _) => {}
            (Some(name), Ok(value)) => {
                captured.insert(name.into(), value);
            }
            _ => out::warn(format_args!("the variable {name:?} is not UTF-8, and is left out")),
        }
    }
    ganger_local::forget_attempt(&mut captured);
    ganger_slurm::forget_allocation(&mut captured);
    captured
}
