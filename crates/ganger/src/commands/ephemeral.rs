//! A server for one `run`, of which nothing is left afterwards.
//!
//! A process of its own takes it down once its input closes, so that happens however `run` ends.

use std::{
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use ganger_api::{ListQuery, ParentWaitQuery};
use ganger_client::Home;

use super::interrupt::cancel_all;
use crate::{
    client::{Client, LARGEST_PAGE},
    error::{Error, Exit, Result},
};

/// The hidden command that runs [`take_down`].
pub const COMMAND: &str = "take-down-ephemeral";
const PREFIX: &str = "ganger-ephemeral-";

/// Dropping it waits until all is gone.
pub struct Ephemeral {
    pub client: Client,
    wrecker: Child,
}

impl Ephemeral {
    pub fn new() -> Result<Self> {
        let prepare = || {
            let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
            let mut wrecker = Command::new(std::env::current_exe()?);
            wrecker.arg(COMMAND).arg(folder.path()).current_dir("/").process_group(0);
            let wrecker = wrecker.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
            io::Result::Ok(Self { client: Client::ephemeral(Home::at(folder.keep())), wrecker })
        };
        prepare().map_err(|error| Error::failed(format!("cannot prepare a server: {error}")))
    }
}

impl Drop for Ephemeral {
    fn drop(&mut self) {
        let _ = self.wrecker.wait();
    }
}

pub async fn take_down(folder: PathBuf) -> Result<Exit> {
    if !folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX)) {
        return Err(Error::input("that is no ephemeral server's folder"));
    }
    io::copy(&mut io::stdin(), &mut io::sink()).map_err(Error::failed)?;
    let home = Home::at(folder.clone());
    if home.server_log().exists() {
        let client = Client::ephemeral(home);
        // First, or they would make more jobs.
        for standing in client.all_standing().await? {
            client.remove_standing(standing.job.id).await?;
            let stopped = ParentWaitQuery { stopped: Some(true), ..<_>::default() };
            client.await_standing(standing.job.id, &stopped).await?;
        }
        let (state, limit) =
            (Some("pending,running,suspended,finishing".into()), Some(LARGEST_PAGE));
        let live = client.jobs(&ListQuery { state, limit, ..<_>::default() }).await?;
        cancel_all(&client, live.iter().rev().map(|job| job.id).collect(), false).await;
        for job in &live {
            client.wait(job).await?;
        }
        super::server::stop(&client).await?;
    }
    ganger_local::delete_state_folder(&folder).map_err(Error::failed).map(|()| Exit::SUCCESS)
}
