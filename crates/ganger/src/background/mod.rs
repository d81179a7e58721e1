//! Starting the server on demand: the command's side of it.
//!
//! Such a server outlives the command and serves every later one, so it takes nothing from the
//! command that happens to start it. Under systemd it is a service, and elsewhere a daemon.

mod daemon;
mod replace;
mod server;
mod service;

use std::{
    io::{self, ErrorKind},
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use ganger_client::{Home, Setup};
use serde::{Deserialize, Serialize};

pub use self::{replace::replace_if_lacking, server::serve};
use crate::error::{Error, Result};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "serve-in-background";

/// How long a server may hold its lock without listening, as it does when it recovers or leaves.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(30);
pub const LOCK_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// How a server in the background relates to the command that starts it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// It keeps nothing of that command.
    #[default]
    Detached,
    /// It serves that command alone, and has its environment, limits and GPUs.
    Ephemeral,
}

/// The one line that a new server sends to the command that started it.
#[derive(Serialize, Deserialize)]
enum Startup {
    Ready,
    AlreadyRunning,
    Failed(String),
}

/// Connects, starting a server if there is none. Of many commands at once, one starts it.
pub fn connect_or_start(home: &Home, mode: Mode) -> Result<UnixStream> {
    if let Ok(stream) = home.connect() {
        return Ok(stream);
    }
    home.prepare().map_err(Error::failed)?;
    let folder = home.path().display();
    let cannot_start = |cause| Error::failed(format!("cannot start a server in {folder}: {cause}"));
    let _turn = home.lock_starting().map_err(cannot_start)?;
    let mut deadline = Instant::now() + LONGEST_SILENCE;
    let (mut may_ask_systemd, mut manager) = (mode == Mode::Detached, None);
    daemon::heed_children();
    loop {
        match home.connect() {
            Ok(stream) => return Ok(stream),
            Err(error) if nobody_listens(&error) && Instant::now() < deadline => {}
            Err(error) => {
                return Err(Error::failed(format!("cannot reach the server in {folder}: {error}")));
            }
        }
        if home.is_served() {
            thread::sleep(LOCK_CHECK_INTERVAL);
            continue;
        }
        check_starts_on_demand(home)?;
        if std::mem::take(&mut may_ask_systemd) {
            // If no service comes of it, a daemon is tried next, which can say what is wrong.
            manager = service::lasting_manager();
            if let Some(manager) = manager {
                service::start(home, manager);
            }
            deadline = Instant::now() + LONGEST_SILENCE;
            continue;
        }
        match daemon::start(home, mode, manager).map_err(cannot_start)? {
            Startup::Ready => {}
            Startup::AlreadyRunning => thread::sleep(LOCK_CHECK_INTERVAL),
            Startup::Failed(cause) => return Err(Error::Failed(cause)),
        }
    }
}

pub fn check_starts_on_demand(home: &Home) -> Result<()> {
    Setup::recall(home).and_then(|last| last.check_starts_on_demand(home)).map_err(Error::failed)
}

pub fn nobody_listens(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}
