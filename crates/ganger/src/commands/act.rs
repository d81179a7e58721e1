//! The commands that act on jobs: `cancel`, `retry`, `suspend`, `resume`, `update` and `rm`.

use ganger_api::{ErrorKind, Job, JobState, JobUpdate, Lapse, Part, Update};
use ganger_spec::{JobId, JobRef, Span};
use jiff::Timestamp;

use super::{standing, wait};
use crate::{
    client::{Client, Watch},
    error::{Error, Exit, Result},
    target::Target,
    view::{
        Format, Progress, Verbosity,
        job::{headline, title},
        out,
    },
};

#[derive(clap::Args)]
pub struct CancelArgs {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(required = true, value_name = "JOB")]
    targets: Vec<Target>,
    /// Kill at once, and skip `finally` tasks
    #[arg(long, short)]
    force: bool,
    /// Return only when every process has gone
    #[arg(long, short)]
    wait: bool,
}

pub async fn cancel(client: &Client, args: CancelArgs, format: Format) -> Result<Exit> {
    let mut tally = Tally::default();
    let mut cancelled = Vec::new();
    for target in args.targets {
        if let Some(it) = standing::of(client, &target).await?.filter(|it| it.service.is_some()) {
            let cancel = async {
                standing::refuse(args.force, "--force")?;
                let cancelled = client.order_once(it.job.id, "/cancel").await?;
                standing::operate::report(client, &cancelled, args.wait, format).await.map(drop)
            };
            tally.note(cancel.await);
            continue;
        }
        let Target { job, part } = target;
        let job = tally.note(client.cancel(&job, &part, args.force).await);
        cancelled.extend(job.map(|job| (job, part)));
    }
    for (job, part) in cancelled {
        let job = if args.wait { ended(client, &job, &part).await } else { Ok(job) };
        tally.note(job.and_then(|job| print(&job, format, headline)));
    }
    Ok(tally.0)
}

#[derive(clap::Args)]
pub struct RetryArgs {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
    /// Wait for the new run, and exit as `wait` does
    #[arg(long, short)]
    wait: bool,
}

pub async fn retry(client: &Client, args: RetryArgs, format: Format) -> Result<Exit> {
    if let Some(it) = standing::of(client, &args.target).await?.filter(|it| it.service.is_some()) {
        standing::refuse(args.wait, "--wait")?;
        return standing::print(
            &client.order(it.job.id, "/retry", &Lapse::default()).await?,
            format,
        );
    }
    let Target { job, part } = args.target;
    let job = client.retry(&job, &part).await.map_err(|error| match error {
        Error::Disconnected(_) => Error::failed(format!(
            "{error}; `ganger status {job}` shows whether a new run was opened"
        )),
        error => error,
    })?;
    if args.wait {
        return wait::wait_for(client, &job, format).await;
    }
    print(&job, format, |job| format!("{} is in run {}", title(job), job.run))?;
    Ok(Exit::SUCCESS)
}

#[derive(clap::Args)]
pub struct JobArg {
    /// An id or a name
    job: JobRef,
    /// Undo it after this long; only for a service or a schedule
    #[arg(long = "for", value_name = "DURATION")]
    span: Option<Span>,
}

impl JobArg {
    /// The service or schedule that it names. A template has nothing to hold but its runs.
    async fn standing(&self, client: &Client) -> Result<Option<JobId>> {
        let found = client.standing_if_any(&self.job).await?;
        match found.filter(|it| it.job.kind != ganger_api::Kind::Template) {
            None if self.span.is_some() => Err(Error::input(format!(
                "--for needs a service or a schedule, which {} is not",
                self.job
            ))),
            found => Ok(found.map(|it| it.job.id)),
        }
    }
}

pub async fn suspend(client: &Client, args: JobArg, format: Format) -> Result<Exit> {
    if let Some(id) = args.standing(client).await? {
        return standing::suspend(client, id, args.span, format).await;
    }
    let asked_at = Timestamp::now();
    let mut job = client.suspend(&args.job).await?;
    let mut watch = Watch::new(client, &job);
    while job.state != JobState::Suspended && !job.state.is_final() {
        match watch.next().await? {
            Some(Update::Job(detail)) => job = detail.job,
            Some(Update::Event(event)) if event.kind == "resumed" && event.at >= asked_at => {
                job = client.job(&job.id.into(), None, 0).await?.job;
                break;
            }
            Some(Update::Event(_)) => {}
            None => break,
        }
    }
    print(&job, format, headline)?;
    Ok(Exit::SUCCESS)
}

pub async fn resume(client: &Client, args: JobArg, format: Format) -> Result<Exit> {
    if let Some(id) = args.standing(client).await? {
        return standing::print(
            &client.order(id, "/resume", &Lapse { span: args.span }).await?,
            format,
        );
    }
    print(&client.resume(&args.job).await?, format, headline)?;
    Ok(Exit::SUCCESS)
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct UpdateArgs {
    /// JOB, or JOB/TASK for one task's timeout or parallelism
    #[arg(value_name = "JOB")]
    target: Target,
    /// Higher goes first within the job's queue
    #[arg(long, value_name = "N", allow_negative_numbers = true, group = "change")]
    priority: Option<i32>,
    /// For the whole job, counted from its first launch; or for each attempt of JOB/TASK
    #[arg(long, value_name = "DURATION", group = "change")]
    timeout: Option<Span>,
    /// Run at most this many replicas of each array at once; what runs goes on
    #[arg(long, value_name = "N", group = "change")]
    parallelism: Option<std::num::NonZeroU32>,
    /// Move it, with all that it holds
    #[arg(long, value_name = "NAME", group = "change")]
    queue: Option<ganger_spec::Name>,
}

pub async fn update(client: &Client, args: UpdateArgs, format: Format) -> Result<Exit> {
    let UpdateArgs { target: Target { job, part }, priority, timeout, parallelism, queue } = args;
    if part.index.is_some() {
        return Err(Error::input("a replica has no settings of its own"));
    }
    let of_task = part.task.as_ref().map(|task| format!(" for {task}")).unwrap_or_default();
    let changes = [
        priority.map(|it| format!("priority {it}")),
        timeout.map(|it| format!("timeout {it}{of_task}")),
        parallelism.map(|it| format!("parallelism {it}{of_task}")),
        queue.as_ref().map(|it| format!("queue {it}")),
    ];
    let updated = client
        .update(&job, &JobUpdate { priority, timeout, parallelism, task: part.task, queue })
        .await?;
    let changes = Vec::from_iter(changes.into_iter().flatten()).join(", ");
    out::even_if_unread(format.print(&updated, |updated| {
        let mut lines = vec![format!("{} has {changes}", title(&updated.job))];
        lines.extend(updated.binding_limits.iter().map(|limit| format!("  {}", limit.message)));
        lines.join("\n")
    }))?;
    Ok(Exit::SUCCESS)
}

#[derive(clap::Args)]
pub struct RmArgs {
    /// Ids or names
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobRef>,
    /// Cancel a job that has not ended, and wait for it first
    #[arg(long, short)]
    force: bool,
}

pub async fn rm(client: &Client, args: RmArgs, format: Format) -> Result<Exit> {
    let print = |job: Job| print(&job, format, |job| format!("removed {}", title(job)));
    let mut tally = Tally::default();
    let mut cancelled = Vec::new();
    for job in &args.jobs {
        if let Some(it) = client.standing_if_any(job).await? {
            tally.note(standing::remove(client, it, format).await);
            continue;
        }
        match client.remove(job).await {
            Err(error) if args.force && error.is(ErrorKind::Conflict) => {
                cancelled.extend(tally.note(client.cancel(job, &Part::default(), false).await));
            }
            removed => drop(tally.note(removed.and_then(print))),
        }
    }
    for job in cancelled {
        tally.note(remove_once_ended(client, job).await.and_then(print));
    }
    Ok(tally.0)
}

async fn remove_once_ended(client: &Client, job: Job) -> Result<Job> {
    let removal = async {
        ended(client, &job, &Part::default()).await?;
        client.remove(&job.id.into()).await
    };
    match removal.await {
        Err(error) if error.is(ErrorKind::NotFound) => Ok(job),
        removed => removed,
    }
}

async fn ended(client: &Client, job: &Job, part: &Part) -> Result<Job> {
    let progress = Progress::new(Verbosity::Transient);
    Ok(wait::ending(client, job, part, &progress).await?.detail.job)
}

fn print(job: &Job, format: Format, words: impl FnOnce(&Job) -> String) -> Result<()> {
    out::even_if_unread(format.print(job, words))
}

/// The worst outcome so far, of a command that goes on to its other jobs after an error.
#[derive(Default)]
struct Tally(Exit);

impl Tally {
    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.0 = self.0.max(error.report())).ok()
    }
}
