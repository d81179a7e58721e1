//! The command's side of a start on demand.

use std::{mem, os::unix::net::UnixStream, thread, time::Instant};

use ganger_client::{
    Error, Home, Result, Setup, SharedFolder, Starter,
    folder::{LOCK_CHECK_INTERVAL, nobody_listens},
};
use ganger_linux::systemd::Manager;

use super::{
    daemon,
    protocol::{Mode, STARTUP_TIMEOUT, Startup},
    service,
};
use crate::systemd::Unit;

/// Starts a server for a client that finds none. Of many commands at once, one starts it, and the
/// others wait for that one.
pub struct OnDemand(pub Mode);

impl Starter for OnDemand {
    fn start(&self, home: &Home) -> Result<UnixStream> {
        let Self(mode) = *self;
        home.prepare().map_err(Error::failed)?;
        let folder = home.path().display();
        let cannot_start =
            |cause| Error::Failed(format!("cannot start a server in {folder}: {cause}"));
        let _starting = home.lock_starting().map_err(cannot_start)?;
        let mut deadline = Instant::now() + STARTUP_TIMEOUT;
        let mut may_ask_systemd = mode == Mode::Detached;
        let mut manager = None;
        daemon::restore_sigchld();
        loop {
            match home.connect() {
                Ok(stream) => return Ok(stream),
                Err(error) if nobody_listens(&error) && Instant::now() < deadline => {}
                Err(error) => {
                    return Err(Error::Failed(format!(
                        "cannot reach the server in {folder}: {error}"
                    )));
                }
            }
            if home.is_served() {
                thread::sleep(LOCK_CHECK_INTERVAL);
                continue;
            }
            check_starts_on_demand(home)?;
            if mem::take(&mut may_ask_systemd) {
                // If no service comes of it, a daemon is tried next, which can say what is wrong.
                manager = service::usable_manager();
                if let Some(manager) = manager {
                    service::start(home, manager);
                }
                deadline = Instant::now() + STARTUP_TIMEOUT;
                continue;
            }
            match daemon::start(home, mode, manager).map_err(cannot_start)? {
                Startup::Ready => {}
                Startup::AlreadyRunning => thread::sleep(LOCK_CHECK_INTERVAL),
                Startup::Failed(cause) => return Err(Error::Failed(cause)),
            }
        }
    }

    /// Only root's commands start the shared server, and only through its unit.
    fn start_shared(&self, folder: &SharedFolder) -> bool {
        if Manager::of_this_account() != Some(Manager::System) {
            return false;
        }
        let unit = Unit::shared(folder);
        unit.is_enabled() && unit.start().is_ok()
    }
}

/// Fails unless a server with no options would carry on the work of the folder's last one.
pub fn check_starts_on_demand(home: &Home) -> Result<()> {
    let last = Setup::load(home).map_err(Error::failed)?;
    last.check_starts_on_demand(home).map_err(Error::failed)
}
