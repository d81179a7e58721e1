//! `scontrol hold`, `release` and `requeue`.

use futures_util::{StreamExt, stream};
use ganger_api::{ErrorKind, Retry};
use ganger_client::Client;

use crate::{
    commands::{Invocation, filter::job_names, invocation::AT_ONCE},
    error::{Error, Result, verdict},
    job::Label,
    print,
    process::Signals,
    records::{self, Record, State},
    values::{JobName, Signal},
};

pub const FINISHED: &str = "Job has already finished";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Hold,
    Release,
    Requeue,
    RequeueAndHold,
}

impl Action {
    pub fn named(keyword: &str) -> Option<Self> {
        Some(match keyword {
            "hold" | "uhold" => Self::Hold,
            "release" => Self::Release,
            "requeue" => Self::Requeue,
            "requeuehold" => Self::RequeueAndHold,
            _ => return None,
        })
    }
}

pub async fn run(call: &Invocation<'_>, action: Action, words: &[String]) -> Result<u8> {
    // A job that requeues itself is told to stop, maybe before this has heard that it worked.
    let _signals = Signals::catch(&[Signal::TERM])?;
    let lists =
        words.iter().map(|word| word.split_once('=').map_or(word.as_str(), |(_, list)| list));
    let names = job_names(lists, "Invalid job id")?;
    let client = call.client()?;
    for_each_job(&client, &names, async |record| act(&client, action, record).await).await
}

/// Acts on the jobs that the names mean, and prints Slurm's line for each name with which that failed.
///
/// An element to which the action does not apply is passed over, if it applies to another.
pub async fn for_each_job(
    client: &Client,
    names: &[JobName],
    act: impl AsyncFn(&Record) -> Result<()>,
) -> Result<u8> {
    let found = records::find(client, names).await?;
    let mut code = 0;
    for name in names {
        let outcomes: Vec<_> = stream::iter(found.of(name))
            .map(async |record| match act(record).await {
                // It may have ended, or begun to, since it was looked up.
                Err(Error::Client(error)) if error.is(ErrorKind::Conflict) => {
                    let now = client.job(&record.reference()).await?;
                    let has_ended = now.state.is_final() || now.verdict.is_some();
                    Err(if has_ended && !record.state.is_final() {
                        Error::plain(FINISHED)
                    } else {
                        error.into()
                    })
                }
                outcome => outcome,
            })
            .buffered(AT_ONCE)
            .collect()
            .await;
        let has_applied = outcomes.iter().any(Result::is_ok);
        let is_unknown = outcomes.is_empty();
        let mut errors = outcomes.into_iter().filter_map(Result::err);
        let cause = match errors.find(|error| !(has_applied && matches!(error, Error::Plain(_)))) {
            Some(Error::Client(error)) if error.is(ErrorKind::Forbidden) => {
                "Access/permission denied".into()
            }
            Some(error) => error.to_string(),
            None if is_unknown => verdict::NO_SUCH_JOB.into(),
            None => continue,
        };
        print::note(format_args!("{cause} for job {name}"));
        code = 1;
    }
    Ok(code)
}

async fn act(client: &Client, action: Action, record: &Record) -> Result<()> {
    let job = record.reference();
    match (action, record.state) {
        (Action::Hold | Action::Release, state) if state.is_final() => {
            return Err(Error::plain(FINISHED));
        }
        (Action::Hold, _) if !record.is_held() => drop(client.suspend_if_waiting(&job).await?),
        (Action::Release, _) if record.is_held() => drop(client.resume(&job).await?),
        (Action::Hold | Action::Release, _) => {}
        _ if record.label(Label::NoRequeue).is_some() => {
            return Err(Error::plain("Requested operation is presently disabled"));
        }
        (_, State::Pending) => return Err(Error::plain("Job is pending execution")),
        (Action::Requeue, State::Running) => drop(client.requeue(&job).await?),
        (Action::RequeueAndHold, State::Running) => {
            // The requeue is what runs it again, if it exits with 0 when it is told to stop.
            client.requeue(&job).await?;
            client.suspend(&job).await?;
        }
        // Work that has succeeded never runs again under the same id.
        (_, State::Completed | State::Completing) | (Action::RequeueAndHold, _) => {
            return Err(Error::plain(FINISHED));
        }
        (Action::Requeue, _) => drop(client.retry(&job, &Retry::default()).await?),
    }
    Ok(())
}
