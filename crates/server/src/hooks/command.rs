//! Runs a hook's command, bounded in time. It does not outlive the server.

use std::{process::Stdio, time::Duration};

use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, Command},
    time::timeout,
};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
/// How long standard error is read after a failure. A daemon that the command has started may hold
/// it open for ever.
const STDERR_TIMEOUT: Duration = Duration::from_millis(100);
const KEPT_BYTES: usize = 400;

/// Leads a process group, and kills all of it when its input closes, as it does if the server dies.
fn guard() -> std::io::Result<Child> {
    let mut guard = Command::new("sh");
    guard.args(["-c", "read -r _; kill -KILL 0"]).stdin(Stdio::piped()).process_group(0).spawn()
}

/// Runs the command to its end. An error has the last of what it wrote to standard error.
pub async fn run(command: &mut Command) -> Result<(), String> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let not_started = |error| format!("it could not start: {error}");
    let mut guard = guard().map_err(not_started)?;
    let group = guard.id().expect("it has not been reaped").cast_signed();
    let mut child = command.process_group(group).kill_on_drop(true).spawn().map_err(not_started)?;
    let mut stderr = child.stderr.take().expect("it is piped");
    let mut stderr_tail = Vec::new();
    let exit = async {
        tokio::select! {
            status = child.wait() => status,
            () = read_tail(&mut stderr, &mut stderr_tail) => child.wait().await,
        }
    };
    let outcome = timeout(COMMAND_TIMEOUT, exit).await;
    // What a command that has ended leaves running, such as a balancer, is its own business.
    if outcome.is_ok() {
        let _ = guard.start_kill();
    }
    let _ = guard.wait().await;
    let failure = match outcome {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("it ended with {status}"),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took more than {COMMAND_TIMEOUT:?}"),
    };
    let _ = timeout(STDERR_TIMEOUT, read_tail(&mut stderr, &mut stderr_tail)).await;
    match String::from_utf8_lossy(&stderr_tail).trim() {
        "" => Err(failure),
        words => Err(format!("{failure}: {words}")),
    }
}

async fn read_tail(stderr: &mut ChildStderr, kept: &mut Vec<u8>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}
