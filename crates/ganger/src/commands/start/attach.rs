//! `ganger attach`.

use ganger_api::{Job, JobState};
use ganger_client::Client;
use ganger_spec::{Input, JobRef};
use tokio::signal::unix::{SignalKind, signal};

use super::{input, run::status_of_command};
use crate::{
    commands::ClientCommand,
    error::{Error, Exit, Result},
    follow::Connection,
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// A job that was started with `run --pty`
    job: JobRef,
}

impl ClientCommand for Args {
    /// The low statuses are the command's, as under `run`.
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        Ok(self.attach(client, format).await.unwrap_or_else(|error| match out::report(error) {
            Exit::UNAVAILABLE => Exit::OWN_FAILURE,
            exit => exit,
        }))
    }
}

impl Args {
    async fn attach(self, client: &Client, format: Format) -> Result<Exit> {
        let job = client.job(&self.job).await?;
        check_has_terminal(client, &job).await?;
        if job.state != JobState::Running {
            out::note(format_args!("ganger: {}", view::job::headline(&job)));
        }
        // Dying of SIGTERM would leave the terminal raw.
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::failed)?;
        tokio::select! {
            fed = input::feed(client, &job, Connection::Attach) => fed?,
            _ = terminate.recv() => return Ok(Exit(128 + libc::SIGTERM as u8)),
        }
        let detail = client.wait(&job).await?;
        match format {
            Format::Text if detail.job.state == JobState::Succeeded => {}
            Format::Text => out::note(format_args!("ganger: {}", view::job::headline(&detail.job))),
            Format::Json => out::even_if_unread(out::json(&detail))?,
        }
        Ok(status_of_command(client, &detail).await)
    }
}

async fn check_has_terminal(client: &Client, job: &Job) -> Result<()> {
    let spec = client.spec(&job.id.into()).await?;
    let title = view::job::title(job);
    let id = job.id;
    if spec.tasks.values().all(|task| task.input != Some(Input::Terminal)) {
        return Err(Error::input(format!(
            "{title} has no terminal, as it was not started with `run --pty`; try `ganger logs -f \
             {id}`, or `ganger exec --pty {id} -- bash`"
        )));
    }
    if job.state.is_final() {
        return Err(Error::input(format!(
            "{title} has ended; `ganger logs {id}` has what it printed after it was left"
        )));
    }
    Ok(())
}
