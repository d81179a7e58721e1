//! Waiting for a job, or for a part of one.

use ganger_api::{Job, JobDetail, JobState, Part, ReplicasQuery, TaskState, Update};
use ganger_client::Client;

use crate::{
    args::Selection,
    error::{Error, Exit, Result},
    output::{Format, out},
    view,
    view::{Progress, Tracker, Verbosity},
};

/// How many jobs one command follows at a time, since each takes a connection or two.
pub const MOST_FOLLOWED: usize = 64;

/// Shows progress, then how the job ended.
pub async fn wait_and_report(client: &Client, job: &Job, format: Format) -> Result<Exit> {
    let progress = progress(format);
    let detail = until_ended(client, job, &progress.track()).await?;
    Ending::of_job(detail).report(format)
}

pub fn progress(format: Format) -> Progress {
    Progress::new(match format {
        Format::Text => Verbosity::Events,
        Format::Json => Verbosity::Transient,
    })
}

/// How a job's run ended, or a task or replica of it.
pub struct Ending {
    detail: JobDetail,
    succeeded: bool,
    words: String,
}

impl Ending {
    pub fn of_job(detail: JobDetail) -> Self {
        let succeeded = detail.job.state == JobState::Succeeded;
        Self { succeeded, words: view::job::ending(&detail), detail }
    }

    pub fn report(self, format: Format) -> Result<Exit> {
        match format {
            Format::Text => out::note(self.words),
            Format::Json => out::even_if_unread(out::json(&self.detail))?,
        }
        Ok(Exit::of_verdict(self.succeeded))
    }
}

/// Waits for the end of a job's run, or of a part of it, and leaves no trace on the terminal.
pub async fn wait_quietly(client: &Client, job: &Job, selection: &Selection) -> Result<Job> {
    let progress = Progress::new(Verbosity::Transient);
    Ok(ending(client, job, selection, &progress).await?.detail.job)
}

/// Waits for the end of a job's run, or of a part of it.
pub async fn ending(
    client: &Client,
    job: &Job,
    selection: &Selection,
    progress: &Progress,
) -> Result<Ending> {
    let part = &selection.target.part;
    let tracker = progress.track();
    if part.task.is_none() {
        return until_ended(client, job, &tracker).await.map(Ending::of_job);
    }
    let mut watch = client.watch(job);
    while let Some(update) = watch.next().await? {
        tracker.show(&update);
        // An update describes only some tasks, so it is the cue to ask about this one.
        let ending = match update {
            Update::Event(_) => None,
            Update::Job(_) if selection.range.is_some() => {
                ending_of_range(client, job, selection).await?
            }
            Update::Job(_) => ending_of_part(client, job, part).await?,
        };
        if let Some(ending) = ending {
            return Ok(ending);
        }
    }
    Err(Error::failed(format!(
        "{} was retried before its task was seen to end",
        view::job::title(job)
    )))
}

/// Shows updates until the run has ended.
pub async fn until_ended(client: &Client, job: &Job, tracker: &Tracker<'_>) -> Result<JobDetail> {
    let mut watch = client.watch(job);
    let mut latest = None;
    while let Some(update) = watch.next().await? {
        tracker.show(&update);
        if let Update::Job(detail) = update {
            latest = Some(*detail);
        }
    }
    Ok(latest.expect("a watch ends with the job"))
}

/// `None` if the part has not ended.
async fn ending_of_part(client: &Client, job: &Job, part: &Part) -> Result<Option<Ending>> {
    let id = job.id.into();
    let replica = match part.index {
        Some(_) => Some(client.replica(&id, part).await?),
        None => None,
    };
    let detail = client.job_detail(&id, part.task.clone(), 1).await?;
    let (state, line) = match (replica, detail.tasks.first()) {
        (Some(replica), _) => (replica.state, view::job::replica_line(&replica, false)),
        (None, Some(task)) => (task.state, view::job::task_line(task)),
        (None, None) => return Err(Error::input(format!("job {id} has no such task"))),
    };
    if matches!(state, TaskState::Pending | TaskState::Running) {
        return Ok(None);
    }
    let words = format!("{}: {line}", view::job::title(job));
    Ok(Some(Ending { detail, succeeded: state == TaskState::Succeeded, words }))
}

/// `None` if one of the replicas has not ended. Each question is for one replica, however long the
/// range.
async fn ending_of_range(
    client: &Client,
    job: &Job,
    selection: &Selection,
) -> Result<Option<Ending>> {
    use TaskState::{Cancelled, Failed, Pending, Running, Skipped};
    let id = job.id.into();
    let first = async |state| {
        let query = ReplicasQuery { state: Some(state), limit: Some(1), ..selection.replicas() };
        client.replicas(&id, &query).await.map(|page| page.replicas.into_iter().next())
    };
    // A replica goes from waiting to running, and from there perhaps back, between two questions.
    for state in [Pending, Running, Pending] {
        if first(state).await?.is_some() {
            return Ok(None);
        }
    }
    let mut flawed = None;
    for state in [Failed, Cancelled, Skipped] {
        if flawed.is_none() {
            flawed = first(state).await?;
        }
    }
    let line = match &flawed {
        Some(replica) => view::job::replica_line(replica, false),
        None => format!("{selection} succeeded"),
    };
    let detail = client.job_detail(&id, selection.target.part.task.clone(), 1).await?;
    let words = format!("{}: {line}", view::job::title(job));
    Ok(Some(Ending { detail, succeeded: flawed.is_none(), words }))
}
