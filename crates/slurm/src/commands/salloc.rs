//! `salloc`: keeps an allocation while a command runs here.

use std::{env, process::Command};

use super::{
    Invocation,
    allocate::{Held, allocate},
};
use crate::{
    allocation::add_links,
    error::{Error, Result},
    job::variables::{self, forget_allocation},
    options::{Request, Submitter},
    process::{Process, Signals},
    step::FORWARDED,
    values::{Signal, Status},
};

pub async fn run(call: &Invocation<'_>) -> Result<u8> {
    let request = Request::read(Submitter::Salloc, &call.given)?;
    let client = call.client()?;
    let mut signals = Signals::catch(&[&FORWARDED[..], &[Signal::CHLD]].concat())?;
    let name = if request.has_no_shell { "no-shell" } else { "interactive" };
    let Some(mut held) = allocate(call, &client, &request, name, &mut signals).await? else {
        return Ok(0);
    };
    let id = held.job.id;
    let say = |message: &str| {
        if !request.is_quiet {
            call.say(format_args!("{message} job allocation {id}"));
        }
    };
    say("Granted");
    if request.has_no_shell {
        return Ok(0);
    }
    let outcome = run_command(call, &request, &mut held, &mut signals).await;
    say("Relinquishing");
    // The command ran outside the job, so its failure is not the job's.
    held.release(&client, Status::SUCCESS).await?;
    Ok(outcome?.code())
}

async fn run_command(
    call: &Invocation<'_>,
    request: &Request,
    held: &mut Held,
    signals: &mut Signals,
) -> Result<Status> {
    let shell = [env::var("SHELL").unwrap_or_else(|_| "/bin/sh".into())];
    let words = if call.operands.is_empty() { &shell[..] } else { &call.operands };
    let job = &held.connection.job;
    let inherited = variables::of_this_process();
    let mut env = inherited.clone();
    forget_allocation(&mut env);
    env.extend(job.variables.clone());
    add_links(&mut env, &held.spool.links());
    // The command is on the job's node, so it could otherwise take any GPU there.
    if !job.gpus.is_empty() {
        env.insert("CUDA_VISIBLE_DEVICES".into(), job.gpus.join(","));
        env.insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
    }
    let mut command = Command::new(&words[0]);
    for name in inherited.keys() {
        command.env_remove(name);
    }
    let child = Process::spawn(command.args(&words[1..]).envs(env))
        .map_err(|_| Error::failed(format!("Unable to find command \"{}\"", words[0])))?;

    let mut is_held = true;
    loop {
        if let Some(status) = child.status() {
            return Ok(status);
        }
        tokio::select! {
            signal = signals.next() => {
                // The terminal sends the others to the command too.
                if matches!(signal, Signal::HUP | Signal::TERM | Signal::USR1 | Signal::USR2) {
                    child.signal(signal);
                }
            }
            None = held.connection.replies.next(), if is_held => {
                is_held = false;
                call.say(format_args!("Job allocation {} has been revoked.", held.job.id));
                if let Some(signal) = request.kill_signal {
                    child.signal(signal);
                }
            }
        }
    }
}
