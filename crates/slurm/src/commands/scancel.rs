//! `scancel`: cancels jobs, or signals them.

use futures_util::{StreamExt, stream};
use ganger_api::{ErrorKind, Part};
use ganger_client::Client;

use super::{
    Invocation,
    allocate::reach,
    filter::{Filter, job_names},
    invocation::AT_ONCE,
};
use crate::{
    allocation::{Call, Target},
    error::{Error, Result, verdict},
    options::getopt::Options,
    records::{self, Record, State},
    values::{Signal, StepId},
};

pub const OPTIONS: Options = Options(&[
    "account|A= batch|b clusters|M|cluster= ctld|c full|f help \
    hurry|H interactive|i me name|n|jobname= nodelist|w= partition|p= qos|q= quiet|Q reservation|R= \
    signal|s= states|t|state= usage user|u= verbose|v version|V wckey=",
]);

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    // Without these, more jobs would be cancelled than were meant.
    call.refuse(&["interactive", "qos", "reservation", "wckey"])?;
    let unknown = |name| Error::plain(format!("Unknown job signal: {name}"));
    let signal = call
        .value("signal")
        .map(|name| Signal::parse(name).ok_or_else(|| unknown(name)))
        .transpose()?;
    let names = job_names(call.operands.iter().map(String::as_str), "Invalid job id")?;
    let client = call.client()?;
    let mut filter = Filter::read(call, &client).await?;

    let mut failures = 0;
    let mut fail = |id: &dyn std::fmt::Display, cause: &dyn std::fmt::Display| {
        call.say(format_args!("error: Kill job error on job id {id}: {cause}"));
        failures += 1;
    };
    let mut chosen: Vec<(Record, Option<StepId>)> = Vec::new();
    if names.is_empty() {
        if filter.is_empty() {
            return Err(Error::failed("No job identification provided"));
        }
        // Even an admin has to name whose jobs to cancel, if not their own.
        if filter.users.is_empty() {
            filter.users.push(client.identity().await?.name);
        }
        filter.states.get_or_insert(State::LIVE.into());
        chosen.extend(
            records::list(&client, filter.query()).await?.into_iter().map(|record| (record, None)),
        );
    } else {
        let found = records::find(&client, &names).await?;
        for name in &names {
            let before = chosen.len();
            chosen.extend(found.of(name).map(|record| (record.clone(), name.step)));
            if chosen.len() == before && signal.is_some() {
                fail(name, &verdict::NO_SUCH_JOB);
            }
        }
    }
    chosen.retain(|(record, _)| filter.passes(record) && !record.state.is_final());

    // Jobs that wait go first, newest first, so that the end of one does not start another.
    let (waiting, running): (Vec<_>, _) =
        chosen.into_iter().rev().partition(|(record, _)| record.state == State::Pending);
    let is_only_waiting = running.is_empty();
    for group in [waiting, running] {
        let client = &client;
        let act = async |(record, step): (Record, Option<StepId>)| {
            let outcome = match target(call, signal, step) {
                None => cancel(client, &record).await,
                // The elements of an array that have yet to start have nothing to be signalled.
                Some(_) if record.state == State::Pending && !is_only_waiting => Ok(()),
                Some(target) => send(client, &record, signal.unwrap_or(Signal::KILL), target).await,
            };
            (record, outcome)
        };
        let mut outcomes = stream::iter(group).map(act).buffered(AT_ONCE);
        while let Some((record, outcome)) = outcomes.next().await {
            if let Err(cause) = outcome {
                fail(&record.full_id(), &cause);
            }
        }
    }
    Ok(u8::from(failures > 0))
}

/// Who gets the signal. `None` if the whole job is to be cancelled.
fn target(call: &Invocation, signal: Option<Signal>, step: Option<StepId>) -> Option<Target> {
    match (step, signal) {
        (Some(step), _) => Some(Target::One(step)),
        (None, None | Some(Signal::KILL)) => None,
        _ if call.has("full") => Some(Target::Everything),
        _ if call.has("batch") => Some(Target::One(StepId::Batch)),
        _ => Some(Target::Steps),
    }
}

async fn cancel(client: &Client, record: &Record) -> Result<()> {
    match client.cancel(&record.reference(), &Part::default(), false).await {
        Err(error) if error.is(ErrorKind::Forbidden) => {
            Err(Error::failed("Access/permission denied"))
        }
        // It may have ended by itself in the meantime.
        Err(error) if !client.job(&record.reference()).await?.state.is_final() => Err(error.into()),
        _ => Ok(()),
    }
}

async fn send(client: &Client, record: &Record, signal: Signal, target: Target) -> Result<()> {
    let (_, mut connection) = reach(client, record.id()).await?;
    connection.ask(Call::Signal(signal, target)).await;
    Ok(())
}
