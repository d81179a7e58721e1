//! `ganger exec`.

use ganger_client::Client;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    args::Target,
    commands::ClientCommand,
    error::{Error, Exit, Result},
    follow::{Connection, Console, SessionEnd},
    output::{Format, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, or JOB/TASK or JOB/TASK/INDEX if several attempts run
    #[arg(value_name = "JOB")]
    target: Target,
    /// Give the command a terminal
    #[arg(long)]
    pty: bool,
    /// A program and its arguments, run without a shell
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<String>,
}

impl ClientCommand for Args {
    /// The low statuses are the command's, so every failure of our own is 125.
    async fn run(self, client: &Client, _: Format) -> Result<Exit> {
        Ok(self.exec(client).await.unwrap_or_else(|error| {
            out::report(error);
            Exit::OWN_FAILURE
        }))
    }
}

impl Args {
    async fn exec(self, client: &Client) -> Result<Exit> {
        let session = client.exec(&self.target.job, &self.target.part).await?;
        // Dying of SIGTERM would leave the terminal raw.
        let mut terminate = if self.pty {
            Some(signal(SignalKind::terminate()).map_err(Error::failed)?)
        } else {
            None
        };
        let terminated = async { terminate.as_mut()?.recv().await };
        let mut console =
            Console::new(if self.pty { Connection::Terminal } else { Connection::Pipe })?;
        let end = tokio::select! {
            end = console.relay(session, self.command) => end?,
            Some(()) = terminated => return Ok(Exit(128 + libc::SIGTERM as u8)),
        };
        match end {
            SessionEnd::Exited(status) => Ok(status),
            _ => Err(Error::failed("the attempt ended, and the command with it")),
        }
    }
}
