//! An `srun` that runs inside its job.

use std::{env, time::Duration};

use tokio::time::Instant;

use super::{FORWARDED, demand::demand, streams::Streams, tasks::Tasks};
use crate::{
    allocation::{Call, Connection, Grant, Reply},
    error::{Error, Result, verdict},
    options::Request,
    print,
    process::{Signals, until},
    values::{Signal, Status, TimeLimit},
};

/// The time from SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(30);
/// A signal for a whole job reaches `srun` twice: as the script's child, and as a step.
const SAME_SIGNAL_WITHIN: Duration = Duration::from_secs(1);

/// Waits for room in the job, runs the tasks, and returns the worst of their ends.
pub async fn run_inside(
    request: &Request,
    words: &[String],
    mut connection: Connection,
) -> Result<Status> {
    let job = connection.job.clone();
    let mut signals = Signals::catch(&[&FORWARDED[..], &[Signal::CHLD]].concat())?;
    if let Some(folder) = &request.folder {
        env::set_current_dir(folder)
            .map_err(Error::while_trying(format_args!("enter {folder}")))?;
    }
    let grant = async {
        connection.calls.send(Call::Step(demand(request, &words[0], &job)?)).await;
        await_grant(request, &mut connection, &mut signals).await
    };
    let grant = grant.await.map_err(|error| match error {
        Error::Refused { verdict, cause } => {
            print::note(format_args!("srun: note: {cause}"));
            cannot_create(&connection, verdict)
        }
        other => other,
    })?;

    let mut streams = Streams::new(request, grant.tasks())?;
    let mut tasks = Tasks::start(request, words, &job, &grant, &mut streams)?;
    let status = see_through(request, &mut tasks, &mut connection, &mut signals).await;
    tasks.signal(Signal::KILL);
    let saved = streams.finish().map_err(Error::while_trying("write the step's output"));
    // The step is on record, and its room is free, before the script goes on.
    connection.ask(Call::Ended(if saved.is_ok() { status } else { Status::FAILURE })).await;
    saved.map(|()| status)
}

fn cannot_create(connection: &Connection, words: &str) -> Error {
    Error::failed(format!("Unable to create step for job {}: {words}", connection.job.id))
}

async fn await_grant(
    request: &Request,
    connection: &mut Connection,
    signals: &mut Signals,
) -> Result<Grant> {
    let id = connection.job.id;
    let mut has_waited = false;
    let mut give_up_at = None;
    loop {
        let reply = tokio::select! {
            reply = connection.replies.next() => reply,
            signal = signals.next() => match signal {
                Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM => {
                    return Err(cannot_create(connection, verdict::COMPLETING));
                }
                _ => continue,
            },
            () = until(give_up_at) => return Err(cannot_create(connection, "Requested nodes are busy")),
        };
        match reply {
            Some(Reply::Granted(grant)) => {
                if has_waited && !request.is_quiet {
                    print::note(format_args!("srun: Step created for job {id}"));
                }
                return Ok(grant);
            }
            Some(Reply::Queued) => {
                has_waited = true;
                give_up_at = request.immediate.map(|patience| Instant::now() + patience);
                if !request.is_quiet {
                    print::note(format_args!(
                        "srun: Job {id} step creation temporarily disabled, retrying (Requested \
                         nodes are busy)"
                    ));
                }
            }
            Some(Reply::Refused(words)) => return Err(cannot_create(connection, &words)),
            _ => return Err(cannot_create(connection, verdict::COMPLETING)),
        }
    }
}

/// Passes signals on, and stops the tasks when the options say so, until all have ended.
async fn see_through(
    request: &Request,
    tasks: &mut Tasks,
    connection: &mut Connection,
    signals: &mut Signals,
) -> Status {
    let soonest = |deadline: Option<Instant>, within| {
        let time = Instant::now() + within;
        Some(deadline.map_or(time, |deadline: Instant| deadline.min(time)))
    };
    let mut stop_at = request
        .time_limit
        .and_then(TimeLimit::timeout)
        .and_then(|limit| soonest(None, limit.into()));
    let mut kill_at = None;
    let mut last_signal: Option<(Signal, Source, Instant)> = None;
    let mut has_supervisor = true;
    loop {
        for status in tasks.reap() {
            if let Some(patience) = request.step.wait {
                kill_at = soonest(kill_at, patience);
            }
            if request.step.kills_on_failure && status != Status::SUCCESS && kill_at.is_none() {
                stop_at = Some(Instant::now());
            }
        }
        if let Some(status) = tasks.outcome() {
            return status;
        }
        let (signal, source) = tokio::select! {
            signal = signals.next() => (signal, Source::Process),
            reply = connection.replies.next(), if has_supervisor => match reply {
                Some(Reply::Signal(signal)) => (signal, Source::Supervisor),
                // The job has ended, and its keeper stops what is left.
                _ => {
                    has_supervisor = false;
                    continue;
                }
            },
            () = until(stop_at) => {
                stop_at = None;
                (Signal::TERM, Source::Options)
            }
            () = until(kill_at) => {
                kill_at = None;
                (Signal::KILL, Source::Options)
            }
        };
        let repeats = last_signal
            .filter(|(last, _, at)| *last == signal && at.elapsed() < SAME_SIGNAL_WITHIN);
        match (signal, repeats) {
            (Signal::CHLD, _) if source == Source::Process => continue,
            (Signal::WINCH, _) if source == Source::Process => tasks.resize_terminal(),
            (_, Some((_, from, _))) if from != source => {
                last_signal = None;
                continue;
            }
            // A second Ctrl-C is not to be ignored.
            (Signal::INT, Some(_)) => tasks.signal(Signal::KILL),
            _ => tasks.signal(signal),
        }
        last_signal = Some((signal, source, Instant::now()));
        if signal == Signal::TERM {
            tasks.signal(Signal::CONT);
            kill_at = soonest(kill_at, GRACE);
        }
    }
}

/// Where a signal for the tasks has come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Process,
    Supervisor,
    Options,
}
