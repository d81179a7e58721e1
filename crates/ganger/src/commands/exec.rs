//! `ganger exec`, and the input of `run`.

use ganger_api::{ErrorKind, Job};
use ganger_spec::Input;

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
        let status = Console::take(args.pty)?.converse(session, args.command).await?;
        status.ok_or_else(|| Error::failed("the attempt ended, and the command with it"))
    };
    Ok(outcome.await.unwrap_or_else(|error| {
        error.report();
        Exit::OWN_FAILURE
    }))
}

/// Feeds the job's task until that ends. A terminal is taken up again after the server's restart.
pub async fn feed(client: &Client, job: &Job, input: Input) -> Result<()> {
    let (mut console, mut broke) = (None, None);
    loop {
        let session = match client.attach(&job.id.into(), broke.take()).await {
            // It has ended, or is about to, and `run` says how.
            Err(error) if error.is(ErrorKind::Conflict) => return Ok(()),
            session => session?,
        };
        let console = match &mut console {
            Some(console) => console,
            none => none.insert(Console::take(input == Input::Terminal)?),
        };
        match console.converse(session, Vec::new()).await {
            Err(error @ Error::Disconnected(_)) if input == Input::Terminal => broke = Some(error),
            // It was stopped, and may be run again.
            Ok(None) if input == Input::Terminal => {}
            Err(Error::Disconnected(_)) | Ok(_) => return Ok(()),
            Err(other) => return Err(other),
        }
    }
}
