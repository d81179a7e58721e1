//! What logind does when a user logs out, and how work is kept from it.
//!
//! At an account's last logout, logind stops its service manager, and deletes its runtime folder
//! and its files in `/dev/shm`. For an account that lingers it does none of that.

use std::{
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use super::{
    Manager,
    command::{command, run},
    detect::{has_manager, is_in_session, is_in_use, is_under_user_manager},
};
use crate::Account;

const MANAGER_TIMEOUT: Duration = Duration::from_secs(20);

pub fn is_lingering(account: &Account) -> bool {
    Path::new("/var/lib/systemd/linger").join(&account.name).exists()
}

/// Turns lingering on, and waits for the account's service manager, which that starts. By default,
/// any account may do this for itself.
pub fn enable_lingering(account: &Account) -> io::Result<()> {
    let uid = account.uid().to_string();
    run(command("loginctl").args(["--no-ask-password", "enable-linger", &uid]))?;
    let deadline = Instant::now() + MANAGER_TIMEOUT;
    while !has_manager(account.uid()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

/// Whether a daemon that this process starts is left alone when the account logs out, even if the
/// account does not linger.
pub fn outlives_session() -> bool {
    if is_under_user_manager() {
        return false;
    }
    let property = [
        "get-property",
        "org.freedesktop.login1",
        "/org/freedesktop/login1",
        "org.freedesktop.login1.Manager",
        "KillUserProcesses",
    ];
    !is_in_session() || !run(command("busctl").args(property)).is_ok_and(|value| value == "b true")
}

/// Makes `account` linger, before root runs a task as it. Rootless containers need the account's
/// service manager too, which may not have started yet. If logind refuses, the task still runs.
pub fn ensure_lingering(account: &Account, needs_manager: bool) {
    if account.uid() == 0 || !is_in_use() {
        return;
    }
    if !is_lingering(account) {
        let _ = enable_lingering(account);
    }
    if needs_manager && !has_manager(account.uid()) {
        let _ = Manager::System.systemctl(&["start", &format!("user@{}.service", account.uid())]);
    }
}
