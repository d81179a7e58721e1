//! Getting an allocation, and reaching one that exists.

use std::time::Duration;

use ganger_api::{Job, JobState, Part, Update};
use ganger_client::Client;
use ganger_spec::JobId;
use tokio::time::{Instant, sleep};

use super::{Invocation, submitting::submit};
use crate::{
    allocation::{Call, Connection, Spool},
    error::{Error, Result, verdict},
    job::{Labels, Origin, Work},
    options::Request,
    process::{Signals, until},
    records::{self, State},
    submit::{Draft, Needs},
    values::{Signal, Status},
};

/// How long the supervisor of a job that is said to run may take to listen.
const LISTENS_WITHIN: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(5);

/// An allocation that lasts for as long as this does, unless it is [`Work::Unattended`].
pub struct Held {
    pub job: Job,
    pub spool: Spool,
    pub connection: Connection,
}

/// Submits a job with no script, and waits until it runs. `None` if that was only to be tried.
pub async fn allocate(
    call: &Invocation<'_>,
    client: &Client,
    request: &Request,
    default_name: &str,
    signals: &mut Signals,
) -> Result<Option<Held>> {
    let work = if request.has_no_shell { Work::Unattended } else { Work::Attended };
    let draft = Draft {
        request,
        origin: if call.name == "srun" { Origin::Srun } else { Origin::Salloc },
        name: request.name.clone().unwrap_or_else(|| default_name.into()),
        work: work.clone(),
        script: None,
        needs: Needs::default(),
        has_own_request: true,
    };
    let Some(job) = submit(call, client, draft).await?.and_then(|mut jobs| jobs.pop()) else {
        return Ok(None);
    };
    let interrupt = async {
        while !matches!(
            signals.next().await,
            Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM
        ) {}
    };
    let outcome = tokio::select! {
        outcome = await_start(call, client, request, &job) => outcome,
        () = interrupt => Err(Error::failed(format!("Job allocation {} has been revoked", job.id))),
    };
    let (spool, mut connection) = match outcome {
        Ok(reached) => reached,
        Err(error) => {
            let _ = client.cancel(&job.id.into(), &Part::default(), false).await;
            return Err(error);
        }
    };
    if work == Work::Attended {
        connection.ask(Call::Attend).await;
    }
    Ok(Some(Held { job, spool, connection }))
}

async fn await_start(
    call: &Invocation<'_>,
    client: &Client,
    request: &Request,
    job: &Job,
) -> Result<(Spool, Connection)> {
    let mut watch = client.watch(job);
    let mut give_up_at = None;
    let mut has_waited = false;
    loop {
        let update = tokio::select! {
            update = watch.next() => update?,
            () = until(give_up_at) => return Err(Error::refused("Requested nodes are busy", "")),
        };
        let now = match update {
            Some(Update::Job(detail)) => detail.job,
            Some(Update::Event(_)) => continue,
            None => break,
        };
        if now.state.is_final() {
            let cause = now.why.message.unwrap_or_default();
            return Err(Error::failed(format!(
                "Job allocation {} has been revoked: {cause}",
                job.id
            )));
        }
        if now.replicas.running > 0 {
            break;
        }
        let waits = matches!(now.state, JobState::Pending | JobState::Suspended)
            && now.why.reason.is_some();
        if waits && !has_waited {
            has_waited = true;
            give_up_at = request.immediate.map(|patience| Instant::now() + patience);
            if !request.is_quiet {
                call.say(format_args!("job {} queued and waiting for resources", job.id));
            }
        }
    }
    if has_waited && !request.is_quiet {
        call.say(format_args!("job {} has been allocated resources", job.id));
    }
    reach(client, job.id).await
}

/// Connects to the supervisor of one of the caller's own jobs. The error is in Slurm's words.
pub async fn reach(client: &Client, id: JobId) -> Result<(Spool, Connection)> {
    let denied = || Error::failed("Access/permission denied");
    let spool = Spool::of_job(client, id).ok_or_else(denied)?;
    let deadline = Instant::now() + LISTENS_WITHIN;
    loop {
        if let Ok(connection) = spool.connect(&[]).await {
            return Ok((spool, connection));
        }
        let record = records::find_exactly(client, id).await?;
        let record = record.ok_or_else(|| Error::failed(verdict::NO_SUCH_JOB))?;
        let obstacle = match record.state {
            State::Pending => "Job is pending execution",
            State::Running if record.job.labels.origin().is_none() => {
                "the job was not submitted by Slurm's commands; use `ganger exec`"
            }
            State::Running
                if client.shared().is_some()
                    && record.job.owner != client.identity().await?.name =>
            {
                return Err(denied());
            }
            State::Running if Instant::now() > deadline => {
                "Socket timed out on send/recv operation"
            }
            State::Running => {
                sleep(RETRY_AFTER).await;
                continue;
            }
            _ => verdict::COMPLETING,
        };
        return Err(Error::failed(obstacle));
    }
}

impl Held {
    /// Ends the job, which succeeds or fails by `status`, and waits until it has gone.
    pub async fn release(mut self, client: &Client, status: Status) -> Result<State> {
        self.connection.ask(Call::Ended(status)).await;
        client.wait(&self.job).await?;
        let record = records::find_exactly(client, self.job.id).await?;
        record.map(|record| record.state).ok_or_else(|| Error::failed(verdict::NO_SUCH_JOB))
    }
}
