//! `ganger wait`, and the waiting that other commands do.

use futures_util::{StreamExt, stream};
use ganger_api::{Job, JobDetail, JobState, Kind, Part, TASKS_WATCHED, TaskState, Update};

use super::MOST_FOLLOWED;
use crate::{
    client::{Client, Watch},
    error::{Error, Exit, Result},
    target::Target,
    view::{self, Format, Progress, Tracker, Verbosity, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(required = true, value_name = "JOB")]
    targets: Vec<Target>,
}

pub async fn wait(client: &Client, args: Args, format: Format) -> Result<Exit> {
    // Bind every name to a job and its run now: later it could mean another.
    let (mut bound, mut services) = (Vec::new(), Vec::new());
    for Target { job, part } in args.targets {
        let found = client.job(&job, part.task.clone(), TASKS_WATCHED).await;
        let may_be_service =
            found.as_ref().map_or(true, |it| it.job.kind == Kind::Instance && job.id().is_none());
        let standing = if may_be_service { client.standing_if_any(&job).await? } else { None };
        match standing.filter(|it| it.service.is_some()) {
            Some(service) => services.push(service),
            None => bound.push((found?, part)),
        }
    }
    let progress = &progress(format);
    let end = async |(detail, part): (JobDetail, Part)| {
        if part.task.is_none() && detail.job.state.is_final() {
            return Ok(Ending::of_job(detail));
        }
        ending(client, &detail.job, &part, progress).await
    };
    let mut exit = Exit::SUCCESS;
    for ending in stream::iter(bound).map(end).buffered(MOST_FOLLOWED).collect::<Vec<_>>().await {
        let reported = ending.and_then(|ending| ending.report(format));
        exit = exit.max(reported.unwrap_or_else(|error| error.report()));
    }
    for service in services {
        exit = exit.max(super::standing::wait(client, &service, format).await?);
    }
    Ok(exit)
}

/// Shows progress, then how the job ended.
pub async fn wait_for(client: &Client, job: &Job, format: Format) -> Result<Exit> {
    ending(client, job, &Part::default(), &progress(format)).await?.report(format)
}

fn progress(format: Format) -> Progress {
    Progress::new(match format {
        Format::Text => Verbosity::Events,
        Format::Json => Verbosity::Transient,
    })
}

pub struct Ending {
    pub detail: JobDetail,
    succeeded: bool,
    words: String,
}

impl Ending {
    fn of_job(detail: JobDetail) -> Self {
        let succeeded = detail.job.state == JobState::Succeeded;
        Self { succeeded, words: view::job::ending(&detail), detail }
    }

    fn report(self, format: Format) -> Result<Exit> {
        match format {
            Format::Text => out::note(self.words),
            Format::Json => out::even_if_unread(out::json(&self.detail))?,
        }
        Ok(Exit::of_verdict(self.succeeded))
    }
}

/// Waits for the end of a job's run, or of a part of it.
pub async fn ending(
    client: &Client,
    job: &Job,
    part: &Part,
    progress: &Progress,
) -> Result<Ending> {
    let tracker = progress.track();
    if part.task.is_none() {
        return until_ended(client, job, &tracker).await.map(Ending::of_job);
    }
    let mut watch = Watch::new(client, job);
    while let Some(update) = watch.next().await? {
        tracker.show(&update);
        // An update describes only some tasks, so it is the cue to ask about this one.
        if matches!(update, Update::Job(_))
            && let Some(ending) = ending_of_part(client, job, part).await?
        {
            return Ok(ending);
        }
    }
    Err(Error::failed(format!(
        "{} was retried before its task was seen to end",
        view::job::title(job)
    )))
}

pub async fn until_ended(client: &Client, job: &Job, tracker: &Tracker<'_>) -> Result<JobDetail> {
    let mut watch = Watch::new(client, job);
    let mut latest = None;
    while let Some(update) = watch.next().await? {
        tracker.show(&update);
        if let Update::Job(detail) = update {
            latest = Some(*detail);
        }
    }
    Ok(latest.expect("a watch ends with the job"))
}

async fn ending_of_part(client: &Client, job: &Job, part: &Part) -> Result<Option<Ending>> {
    let id = job.id.into();
    let replica = match part.index {
        Some(_) => Some(client.replica(&id, part).await?),
        None => None,
    };
    let detail = client.job(&id, part.task.clone(), 1).await?;
    let (state, line) = match (replica, detail.tasks.first()) {
        (Some(replica), _) => (replica.state, view::job::replica_line(&replica, false)),
        (None, Some(task)) => (task.state, view::job::task_line(task)),
        (None, None) => return Err(Error::input(format!("job {id} has no such task"))),
    };
    let words = format!("{}: {line}", view::job::title(job));
    let ended = !matches!(state, TaskState::Pending | TaskState::Running);
    Ok(ended.then_some(Ending { detail, succeeded: state == TaskState::Succeeded, words }))
}
