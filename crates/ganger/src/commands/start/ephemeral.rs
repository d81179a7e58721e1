//! A server for one `run`, of which nothing is left afterwards.
//!
//! A process of its own takes it down once its input closes, so that happens however `run` ends.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use ganger_api::{Job, JobState, ListQuery};
use ganger_client::{Client, Home, LARGEST_PAGE};
use ganger_slurm::Allotment;

use super::interrupt::cancel_all;
use crate::{
    background::{Mode, OnDemand},
    commands::{Context, Execute, runtime},
    error::{Error, Exit, Result},
    output::out,
    view,
};

/// The name of the hidden command that takes the server down.
pub const COMMAND: &str = "take-down-ephemeral";
const PREFIX: &str = "ganger-ephemeral-";

/// A temporary state folder, whose server starts on demand. Dropping this waits until its jobs, its
/// server and the folder itself are gone.
///
/// In an allocation of Slurm's, the server hands out only what that has on this node.
pub struct Ephemeral {
    pub client: Client,
    cleaner: Child,
}

impl Ephemeral {
    pub fn new() -> Result<Self> {
        Self::prepare().map_err(|error| Error::failed(format!("cannot prepare a server: {error}")))
    }

    fn prepare() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        if let Some(Allotment { cpus, memory, gpus }) = Allotment::of_this_process() {
            let memory = memory.map(|memory| format!("memory: {memory}\n")).unwrap_or_default();
            let settings = format!("cpus: {cpus}\ngpus: {gpus}\n{memory}");
            fs::write(Home::at(folder.path().into()).config(), settings)?;
        }
        let cleaner = Command::new(std::env::current_exe()?)
            .arg(COMMAND)
            .arg(folder.path())
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self { client: client_at(Home::at(folder.keep())), cleaner })
    }
}

impl Drop for Ephemeral {
    fn drop(&mut self) {
        // Waiting closes the cleaner's input, which is its cue.
        let _ = self.cleaner.wait();
    }
}

#[derive(clap::Args)]
pub struct TakeDownArgs {
    folder: PathBuf,
}

impl Execute for TakeDownArgs {
    fn execute(self, _: Context) -> Result<Exit> {
        if !self.folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX)) {
            return Err(Error::input("that is no ephemeral server's folder"));
        }
        let runtime = runtime()?;
        io::copy(&mut io::stdin(), &mut io::sink()).map_err(Error::failed)?;
        let home = Home::at(self.folder.clone());
        if home.server_log().exists() {
            runtime.block_on(stop_everything(&client_at(home)))?;
        }
        ganger_local::delete_state_folder(&self.folder).map_err(Error::failed)?;
        Ok(Exit::SUCCESS)
    }
}

fn client_at(home: Home) -> Client {
    Client::at(home).with_starter(OnDemand(Mode::Ephemeral))
}

async fn stop_everything(client: &Client) -> Result<()> {
    // Parents go first, or they would make more jobs.
    for parent in client.parents().await? {
        client.remove_parent(parent.job.id).await?;
        client.wait_until_stopped(parent.job.id).await?;
    }
    let mut jobs = live_jobs(client).await?;
    // A job that is cancelled here is told of too, so notifications are waited for last.
    while !jobs.is_empty() {
        let work = jobs.iter().rev().filter(|job| job.notifies_of.is_none());
        cancel_all(client, work.map(|job| job.id).collect(), false).await;
        for job in &jobs {
            client.wait(job).await?;
        }
        jobs = live_jobs(client).await?;
    }
    client.stop_server().await?;
    Ok(())
}

async fn live_jobs(client: &Client) -> Result<Vec<Job>> {
    let query = ListQuery {
        state: Some("pending,running,suspended,finishing".into()),
        limit: Some(LARGEST_PAGE),
        ..ListQuery::default()
    };
    Ok(client.jobs(&query).await?)
}

/// Waits for the job's `notify`, and says so if that fails. Once the server has gone, nobody could
/// find out.
pub async fn report_notification(client: &Client, job: &Job) -> Result<()> {
    let Some(id) = job.notification else { return Ok(()) };
    let ending = client.wait(&client.job(&id.into()).await?).await?;
    if ending.job.state != JobState::Succeeded {
        out::note(format_args!("ganger: {}", view::job::ending(&ending)));
    }
    Ok(())
}
