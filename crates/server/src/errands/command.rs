//! Runs a hook's command, bounded in time. It does not outlive the server.

use std::{process::Stdio, time::Duration};

use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, Command},
    time::timeout,
};

const PATIENCE: Duration = Duration::from_secs(30);
/// A daemon that it has started may hold its standard error open for ever.
const LAST_WORDS: Duration = Duration::from_millis(100);
const KEPT_BYTES: usize = 400;

/// Leads a process group, and kills all of it when its input closes, as it does if the server dies.
fn guard() -> std::io::Result<Child> {
    let mut guard = Command::new("sh");
    guard.args(["-c", "read -r _; kill -KILL 0"]).stdin(Stdio::piped()).process_group(0).spawn()
}

/// An error has the end of what it wrote to standard error.
pub async fn run(command: &mut Command) -> Result<(), String> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let not_started = |error| format!("it could not start: {error}");
    let mut guard = guard().map_err(not_started)?;
    let group = guard.id().expect("it has not been reaped").cast_signed();
    let mut child = command.process_group(group).kill_on_drop(true).spawn().map_err(not_started)?;
    let (mut stderr, mut said) = (child.stderr.take().expect("it is piped"), Vec::new());
    let exit = async {
        tokio::select! {
            status = child.wait() => status,
            () = keep_end(&mut stderr, &mut said) => child.wait().await,
        }
    };
    let outcome = timeout(PATIENCE, exit).await;
    // What a command that has ended leaves running, such as a balancer, is its own business.
    if outcome.is_ok() {
        let _ = guard.start_kill();
    }
    let _ = guard.wait().await;
    let fault = match outcome {
        Ok(Ok(status)) if status.success() => return Ok(()),
        Ok(Ok(status)) => format!("it ended with {status}"),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took more than {PATIENCE:?}"),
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
