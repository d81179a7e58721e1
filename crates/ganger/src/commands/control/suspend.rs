//! `ganger suspend` and `resume`.

use ganger_api::{Job, JobState, Kind, Update};
use ganger_client::Client;
use ganger_spec::{JobId, JobRef, Span};
use jiff::Timestamp;

use super::filter::{Action, CHOOSERS, Filter};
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
    subjects: Subjects,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    subjects: Subjects,
}

#[derive(clap::Args)]
struct Subjects {
    /// Ids or names
    #[arg(value_name = "JOB", required_unless_present_any = CHOOSERS)]
    jobs: Vec<JobRef>,
    /// Undo it after this long; only for a service or a schedule
    #[arg(long = "for", value_name = "DURATION", conflicts_with_all = CHOOSERS)]
    span: Option<Span>,
    #[command(flatten)]
    filter: Filter,
}

/// One of the things that a command names.
enum Subject {
    Job(JobRef),
    /// A service or a schedule.
    Parent(JobId),
}

impl Subjects {
    async fn resolve(
        &self,
        client: &Client,
        action: Action,
        format: Format,
    ) -> Result<Vec<Subject>> {
        let named = self.jobs.iter().cloned().map(Into::into).collect();
        let mut subjects = Vec::new();
        for selection in self.filter.resolve(client, action, named, format).await? {
            let job = selection.target.job;
            subjects.push(match client.find_parent(&job).await? {
                // A template has nothing to hold but its runs.
                Some(parent) if parent.job.kind != Kind::Template => Subject::Parent(parent.job.id),
                _ if self.span.is_some() => {
                    let message =
                        format!("--for needs a service or a schedule, which {job} is not");
                    return Err(Error::input(message));
                }
                _ => Subject::Job(job),
            });
        }
        Ok(subjects)
    }
}

impl ClientCommand for SuspendArgs {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let mut tally = self.subjects.filter.tally(Action::Suspend);
        let asked_at = Timestamp::now();
        let mut stopping = Vec::new();
        for subject in self.subjects.resolve(client, Action::Suspend, format).await? {
            match subject {
                Subject::Job(job) => stopping.extend(tally.record(client.suspend(&job).await)),
                Subject::Parent(id) => {
                    tally.record_exit(suspend_parent(client, id, self.subjects.span, format).await);
                }
            }
        }
        // All are told before any is waited for, so that they stop at the same time.
        for job in stopping {
            let stopped = until_suspended(client, job, asked_at).await;
            tally.record(stopped.and_then(|job| print_state(&job, format)));
        }
        Ok(tally.exit())
    }
}

impl ClientCommand for ResumeArgs {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let resume = async |subject| match subject {
            Subject::Job(job) => print_state(&client.resume(&job).await?, format),
            Subject::Parent(id) => {
                let resumed = client.resume_parent(id, self.subjects.span).await?;
                follow::parent::print_state(&resumed, format)
            }
        };
        let mut tally = self.subjects.filter.tally(Action::Resume);
        for subject in self.subjects.resolve(client, Action::Resume, format).await? {
            tally.record_exit(resume(subject).await);
        }
        Ok(tally.exit())
    }
}

async fn suspend_parent(
    client: &Client,
    id: JobId,
    span: Option<Span>,
    format: Format,
) -> Result<Exit> {
    let asked = client.suspend_parent(id, span).await?;
    let stopped = client.wait_until_stopped(id).await?;
    follow::parent::print_state(&stopped.unwrap_or(asked), format)
}

/// Returns once the job is suspended or has ended, or somebody has resumed it.
async fn until_suspended(client: &Client, mut job: Job, asked_at: Timestamp) -> Result<Job> {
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
