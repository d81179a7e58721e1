//! Having systemd start the server, so that it belongs to no login session.

use std::{
    ffi::OsString,
    io, path, thread,
    time::{Duration, Instant},
};

use ganger_local::{
    Account,
    systemd::{self, Manager},
};
use ganger_server::Home;

use super::{COMMAND, LONGEST_SILENCE, daemon};
use crate::{lingering, unit::Unit, view::out};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Does nothing where there is no systemd to ask. Whether it worked shows in the state folder.
pub(super) fn start(home: &Home) {
    let Some(manager) = lasting_manager() else { return };
    let unit = Unit::personal(home, manager);
    if unit.is_enabled() && unit.start().is_ok() {
        // A unit that was written by hand may count as started before its server has begun.
        let deadline = Instant::now() + LONGEST_SILENCE;
        while !home.is_served() && unit.is_active() && Instant::now() < deadline {
            thread::sleep(CHECK_INTERVAL);
        }
    } else {
        let _ = start_transient(home, manager);
    }
}

/// The account's service manager, unless a daemon would outlast it.
fn lasting_manager() -> Option<Manager> {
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
        return Some(manager);
    }
    manager.await_start();
    Some(manager)
}

/// A transient unit is installed nowhere, and is gone when its server is. This returns once the
/// server is ready.
fn start_transient(home: &Home, manager: Manager) -> io::Result<()> {
    let with_path = |option: &str, path| {
        let mut word = OsString::from(option);
        word.push(path::absolute(path)?);
        io::Result::Ok(word)
    };
    // systemd would create it readable by all.
    home.open_server_log()?;
    let mut command = manager.command("systemd-run");
    command.args(["--quiet", "--collect", "--description=Ganger, started on demand"]);
    command.arg(format!("--unit=ganger-on-demand-{}", std::process::id()));
    for property in [
        "Type=notify",
        "TimeoutStartSec=infinity",
        "KillMode=process",
        "TasksMax=infinity",
        "OOMPolicy=continue",
        "StandardOutput=null",
    ] {
        command.arg(format!("--property={property}"));
    }
    command.arg(with_path("--property=StandardError=append:", home.server_log())?);
    command.arg(with_path("--setenv=GANGER_HOME=", home.path().to_owned())?);
    command.arg(daemon::program().ok_or(io::ErrorKind::NotFound)?).arg(COMMAND);
    systemd::run(&mut command).map(drop)
}
