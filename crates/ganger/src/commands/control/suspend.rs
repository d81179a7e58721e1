//! `ganger suspend` and `resume`.

use ganger_api::{Job, JobState, Kind, Update};
use ganger_client::Client;
use ganger_spec::{JobId, JobRef, Span};
use jiff::Timestamp;

use crate::{
    commands::ClientCommand,
    error::{Error, Exit, Result},
    follow,
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct SuspendArgs {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
struct Subject {
    /// An id or a name
    job: JobRef,
    /// Undo it after this long; only for a service or a schedule
    #[arg(long = "for", value_name = "DURATION")]
    span: Option<Span>,
}

impl Subject {
    /// The service or schedule that this names. A template has nothing to hold but its runs.
    async fn parent(&self, client: &Client) -> Result<Option<JobId>> {
        match client.find_parent(&self.job).await? {
            Some(parent) if parent.job.kind != Kind::Template => Ok(Some(parent.job.id)),
            _ if self.span.is_some() => Err(Error::input(format!(
                "--for needs a service or a schedule, which {} is not",
                self.job
            ))),
            _ => Ok(None),
        }
    }
}

impl ClientCommand for SuspendArgs {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if let Some(id) = self.subject.parent(client).await? {
            let asked = client.suspend_parent(id, self.subject.span).await?;
            let stopped = client.wait_until_stopped(id).await?;
            return follow::parent::print_state(&stopped.unwrap_or(asked), format);
        }
        print_state(&suspend_job(client, &self.subject.job).await?, format)
    }
}

impl ClientCommand for ResumeArgs {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if let Some(id) = self.subject.parent(client).await? {
            let resumed = client.resume_parent(id, self.subject.span).await?;
            return follow::parent::print_state(&resumed, format);
        }
        print_state(&client.resume(&self.subject.job).await?, format)
    }
}

/// Returns once the job is suspended or has ended, or somebody has resumed it.
async fn suspend_job(client: &Client, job: &JobRef) -> Result<Job> {
    let asked_at = Timestamp::now();
    let mut job = client.suspend(job).await?;
    let mut watch = client.watch(&job);
    while job.state != JobState::Suspended && !job.state.is_final() {
        match watch.next().await? {
            Some(Update::Job(detail)) => job = detail.job,
            Some(Update::Event(event)) if event.kind == "resumed" && event.at >= asked_at => {
                return Ok(client.job(&job.id.into()).await?);
            }
            Some(Update::Event(_)) => {}
            None => break,
        }
    }
    Ok(job)
}

fn print_state(job: &Job, format: Format) -> Result<Exit> {
    out::even_if_unread(format.print(job, view::job::headline))?;
    Ok(Exit::SUCCESS)
}
