//! Replacing a server that could not give a submitter's tasks all that the submitter has.
//!
//! A daemon is stuck with its starter's hard limits and niceness. A service has the limits and
//! groups of the account's service manager, which may be months old. The next server adopts the
//! running tasks, so a restart costs nothing.

use std::{thread, time::Instant};

use ganger_client::{Home, folder::LOCK_CHECK_INTERVAL};
use ganger_linux::settings::Shortfall;
use rustix::process::{Pid, Signal, kill_process};

use super::{
    daemon,
    process::arguments_of,
    protocol::{COMMAND, Mode, STARTUP_TIMEOUT},
    service,
};
use crate::output::out;

/// Restarts a server that was started on demand, if it lacks something that this command has.
///
/// If anything fails here, the next request finds a server, or starts one and says what is wrong.
pub fn replace_if_lacking(home: &Home) {
    let Some(pid) = home.server_pid() else { return };
    let Some(shortfall) = Shortfall::of(pid) else { return };
    if !is_on_demand(pid) {
        if shortfall == Shortfall::Groups {
            out::warn(
                "tasks lack a group of yours, which you have joined since the server or its service manager started",
            );
        }
        return;
    }
    // No other command may start the successor.
    let Ok(_starting) = home.lock_starting() else { return };
    // That it holds the lock proves the process to be this folder's server.
    if home.server_pid() != Some(pid) || kill_process(pid, Signal::TERM).is_err() {
        return;
    }
    let deadline = Instant::now() + STARTUP_TIMEOUT;
    while home.is_served() && Instant::now() < deadline {
        thread::sleep(LOCK_CHECK_INTERVAL);
    }
    daemon::restore_sigchld();
    let _ = daemon::start(home, Mode::Detached, service::usable_manager());
}

fn is_on_demand(pid: Pid) -> bool {
    arguments_of(pid).last().is_some_and(|last| last == COMMAND)
}
