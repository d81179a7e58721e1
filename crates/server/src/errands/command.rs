//! Runs a hook's command, bounded in time. It does not outlive the server.

use std::{process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group, set_parent_process_death_signal};
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    time::timeout,
};

const PATIENCE: Duration = Duration::from_secs(30);
/// A daemon that it has started may hold its standard error open for ever.
const LAST_WORDS: Duration = Duration::from_millis(100);
const KEPT_BYTES: usize = 400;

/// An error has the end of what it wrote to standard error.
#[allow(unsafe_code)]
pub async fn run(command: &mut Command) -> Result<(), String> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
    let spawned = command.process_group(0).kill_on_drop(true).spawn();
    let mut child = spawned.map_err(|error| format!("it could not start: {error}"))?;
    let (mut stderr, mut said) = (child.stderr.take().expect("it is piped"), Vec::new());
    let exit = async {
        tokio::select! {
            status = child.wait() => status,
            () = keep_end(&mut stderr, &mut said) => child.wait().await,
        }
    };
    let fault = match timeout(PATIENCE, exit).await {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("it ended with {status}"),
        Ok(Err(error)) => error.to_string(),
        Err(_) => {
            // It has not been reaped, so the group of its id is still its own.
            let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            let _ = group.map(|group| kill_process_group(group, Signal::KILL));
            format!("it took more than {PATIENCE:?}")
        }
    };
    let _ = timeout(LAST_WORDS, keep_end(&mut stderr, &mut said)).await;
    match String::from_utf8_lossy(&said).trim() {
        "" => Err(fault),
        words => Err(format!("{fault}: {words}")),
    }
}

async fn keep_end(stderr: &mut ChildStderr, kept: &mut Vec<u8>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}
