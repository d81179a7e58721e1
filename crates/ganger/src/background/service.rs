//! Having systemd start the server, so that it belongs to no login session.

use std::{
    ffi::{OsStr, OsString},
    io, path, thread,
    time::{Duration, Instant},
};

use ganger_client::Home;
use ganger_linux::{
    Account,
    systemd::{self, Manager},
};

use super::{
    daemon,
    protocol::{COMMAND, STARTUP_TIMEOUT},
};
use crate::{
    output::out,
    server_options::{LOG_VARIABLE, log_filter},
    systemd::{Unit, lingering},
};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Starts the folder's unit if that is enabled, or else a transient one. Whether it worked shows in
/// the state folder.
pub(super) fn start(home: &Home, manager: Manager) {
    let unit = Unit::personal(home, manager);
    if unit.is_enabled() && unit.start().is_ok() {
        // A unit that was written by hand may count as started before its server has begun.
        let deadline = Instant::now() + STARTUP_TIMEOUT;
        while !home.is_served() && unit.is_active() && Instant::now() < deadline {
            thread::sleep(CHECK_INTERVAL);
        }
    } else {
        let _ = start_transient(home, manager);
    }
}

/// The account's service manager, if it runs, and unless a plain daemon would outlast it.
pub(super) fn usable_manager() -> Option<Manager> {
    let manager = Manager::of_this_account()?;
    if manager == Manager::User
        && let Err(refusal) = lingering::ensure()
    {
        if systemd::outlives_session() {
            return None;
        }
        let name = Account::current().ok()?.name;
        out::warn(format_args!(
            "the server and its jobs will be stopped when you log out, until root runs `loginctl \
             enable-linger {name}` ({refusal})"
        ));
    }
    manager.is_running().then_some(manager)
}

/// A transient unit is installed nowhere, and is gone when its server is. This returns once the
/// server is ready.
fn start_transient(home: &Home, manager: Manager) -> io::Result<()> {
    let mut command = manager.command("systemd-run");
    command.args(["--quiet", "--collect", "--description=Ganger, started on demand"]);
    command.arg(format!("--unit=ganger-on-demand-{}", std::process::id()));
    // Tasks that get no scope stay in this unit. They must outlive the server, and with delegation
    // systemd does not stop the unit when one runs out of memory.
    for property in [
        "Type=notify",
        "TimeoutStartSec=infinity",
        "KillMode=process",
        "Delegate=yes",
        "TasksMax=infinity",
        "StandardOutput=null",
    ] {
        command.arg(format!("--property={property}"));
    }
    command.arg(setenv("GANGER_HOME", path::absolute(home.path())?));
    if let Some(filter) = log_filter() {
        command.arg(setenv(LOG_VARIABLE, filter));
    }
    command.arg(daemon::program().ok_or(io::ErrorKind::NotFound)?).arg(COMMAND);
    systemd::run(&mut command)?;
    Ok(())
}

fn setenv(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut option = OsString::from(format!("--setenv={name}="));
    option.push(value);
    option
}
