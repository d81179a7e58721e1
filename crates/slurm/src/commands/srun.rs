//! `srun`: runs tasks as a step of a job, which it first asks for if it is in none.

use ganger_spec::JobId;

use super::{
    Invocation,
    allocate::{allocate, reach},
};
use crate::{
    allocation::Spool,
    error::{Error, Result},
    options::{Request, Submitter},
    process::Signals,
    records::State,
    step::{FORWARDED, run_inside, run_outside},
    values::{Signal, Status},
};

/// What `srun` exits with when its job has run out of memory.
const OUT_OF_MEMORY: u8 = 253;

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    let request = Request::read(Submitter::Srun, &call.given)?;
    let Some(program) = call.operands.first() else {
        return Err(Error::failed("No command given to execute."));
    };
    match request.step.job {
        Some(_) if request.is_test => {
            Err(Error::failed("--test-only is for a job, and not for a step"))
        }
        Some(job) => run_step(call, &request, job).await,
        None => run_alone(call, &request, program.rsplit('/').next().unwrap_or(program)).await,
    }
}

async fn run_step(call: &Invocation<'_>, request: &Request, job: JobId) -> Result<u8> {
    let unconfirmed =
        |cause| Error::failed(format!("Unable to confirm allocation for job {job}: {cause}"));
    if let Some((_, spool)) = Spool::of_this_task().filter(|(own, _)| *own == job) {
        let connection = spool.connect(&[]).await.map_err(|cause| unconfirmed(cause.into()))?;
        return Ok(run_inside(request, &call.operands, connection).await?.code());
    }
    let mut signals = Signals::catch(&FORWARDED)?;
    let (spool, _) = reach(&call.client()?, job).await.map_err(unconfirmed)?;
    match run_outside(&spool, call.words.into(), request.step.has_terminal, &mut signals).await? {
        Some(status) => Ok(status.code()),
        None => Err(Error::failed(format!("Job {job} has ended before its step"))),
    }
}

async fn run_alone(call: &Invocation<'_>, request: &Request, name: &str) -> Result<u8> {
    let client = call.client()?;
    let mut signals = Signals::catch(&FORWARDED)?;
    let Some(held) = allocate(call, &client, request, name, &mut signals).await? else {
        return Ok(0);
    };
    // The job was made for this step, whatever `--exclusive` would mean for a step among others.
    let words = [&["--whole".into()], call.words].concat();
    let outcome = run_outside(&held.spool, words, request.step.has_terminal, &mut signals).await;
    let status = match outcome {
        Ok(Some(status)) => status,
        Ok(None) => Status::Killed(Signal::KILL),
        Err(_) => Status::FAILURE,
    };
    let id = held.job.id;
    let state = held.release(&client, status).await?;
    outcome?;
    if matches!(state, State::Completed | State::Failed) {
        return Ok(status.code());
    }
    call.say(format_args!("error: job {id} has ended as {}", state.long()));
    Ok(if state == State::OutOfMemory { OUT_OF_MEMORY } else { status.code().max(1) })
}
