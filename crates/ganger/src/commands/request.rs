//! The requests that carry a file's documents, with what they take from this process.

use std::env;

use ganger_api::{Applied, Apply, Submit};
use ganger_spec::{Digest, Env, JobSpec};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::{
    background,
    client::Client,
    error::{Error, Result},
    lingering,
    view::out,
};

/// Sends nothing if there is nothing to apply.
pub async fn apply(client: &Client, mut lasting: Apply) -> Result<Vec<Applied>> {
    if lasting.is_empty() {
        return Ok(Vec::new());
    }
    let of_services = lasting.services.iter_mut().map(|it| &mut it.job);
    expand_home(client, of_services.chain(lasting.templates.iter_mut().map(|it| &mut it.job)));
    client.apply(&Apply { folder: folder_for(client)?, ..lasting }).await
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
    let env = captures.then(environment).unwrap_or_default();
    Ok(Submit { jobs, folder, env, key: Some(key()?), snapshot })
}

/// Where our home means nothing, `~` is left to the server.
fn expand_home<'j>(client: &Client, jobs: impl Iterator<Item = &'j mut JobSpec>) {
    let home = env::home_dir().filter(|home| home.is_absolute() && client.runs_tasks_here());
    if let Some(home) = home.as_deref().and_then(|home| home.to_str()) {
        jobs.for_each(|job| job.expand_home(home));
    }
}

/// `None` if our folder means nothing where the server runs its tasks.
fn folder_for(client: &Client) -> Result<Option<String>> {
    client.runs_tasks_here().then(folder).transpose()
}

pub fn folder() -> Result<String> {
    let folder = env::current_dir()
        .map_err(|error| Error::input(format!("cannot use the current folder: {error}")))?;
    folder.into_os_string().into_string().map_err(|folder| {
        Error::input(format!("the name of the current folder, {folder:?}, is not UTF-8"))
    })
}

pub fn environment() -> Env {
    let mut captured = Env::new();
    for (name, value) in env::vars_os() {
        match (name.to_str(), value.into_string()) {
            // What is captured is stored, and so is in every backup.
            (Some("GANGER_TOKEN" | "GANGER_ETCD_PASSWORD"), _) => {}
            (Some(name), Ok(value)) => drop(captured.insert(name.into(), value)),
            _ => out::warn(format_args!("the variable {name:?} is not UTF-8, and is left out")),
        }
    }
    ganger_local::forget_attempt(&mut captured);
    captured
}

/// Lets the server know a request that is sent again after a lost reply.
pub fn key() -> Result<String> {
    let mut random = [0; 16];
    getrandom(&mut random, GetRandomFlags::empty()).map_err(Error::failed)?;
    Ok(format!("{:032x}", u128::from_ne_bytes(random)))
}
