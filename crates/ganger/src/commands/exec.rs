//! `ganger exec`, and the input of `run`.

use ganger_api::{ErrorKind, Job};
use ganger_spec::Input;
use tokio::signal::unix::{SignalKind, signal};

use super::console::Console;
use crate::{
    client::Client,
    error::{Error, Exit, Result},
    target::Target,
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

/// The low statuses are the command's, so every failure of our own is 125.
pub async fn exec(client: &Client, args: Args) -> Result<Exit> {
    let outcome = async {
        let session = client.exec(&args.target.job, &args.target.part).await?;
        // Dying of it would leave the terminal raw.
        let terminate = args.pty.then(|| signal(SignalKind::terminate()));
        let mut terminate = terminate.transpose().map_err(Error::failed)?;
        let mut console = Console::new(args.pty)?;
        let status = tokio::select! {
            status = console.converse(session, args.command) => status?,
            Some(()) = async { terminate.as_mut()?.recv().await } => Some(Exit(128 + libc::SIGTERM as u8)),
        };
        status.ok_or_else(|| Error::failed("the attempt ended, and the command with it"))
    };
    Ok(outcome.await.unwrap_or_else(|error| {
        error.report();
        Exit::OWN_FAILURE
    }))
}

/// Feeds the job's task until that ends. A terminal is taken up again after the server's restart.
pub async fn feed(client: &Client, job: &Job, input: Input) -> Result<()> {
    let (mut console, mut broke) = (None::<Console>, None);
    loop {
        let session = match client.attach(&job.id.into(), broke.take()).await {
            // It has ended, or is about to, and `run` says how.
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(()),
            session => session?,
        };
        let console = match &mut console {
            Some(console) => console.take_again().map(|()| console)?,
            none => none.insert(Console::new(input == Input::Terminal)?),
        };
        match console.converse(session, Vec::new()).await {
            Err(error @ Error::Disconnected(_)) if input == Input::Terminal => broke = Some(error),
            // If it was suspended or preempted, it is run again.
            Ok(_) if input == Input::Terminal => console.give_back(),
            Err(Error::Disconnected(_)) | Ok(_) => return Ok(()),
            Err(other) => return Err(other),
        }
    }
}
