//! Running one of Ganger's subprocesses with an account's rights.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use ganger_linux::account::Account;

use crate::process::OWN_IMAGE;

/// Runs our own program as the account, and says whether it succeeded. The account can hold that
/// process up, so it is killed after `timeout`.
pub fn succeeds_as(account: &Account, words: &[String], timeout: Duration) -> io::Result<bool> {
    let mut command = Command::new(OWN_IMAGE);
    command.args(words).env_clear().process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    account.confine(&mut command, "/".as_ref());
    let mut child = command.spawn()?;
    let deadline = Instant::now() + timeout;
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    Ok(child.wait()?.success())
}
