//! Starting the server in the background: both the command that asks and the server that answers.

mod logout;
mod spawn;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    thread,
    time::{Duration, Instant},
};

use ganger_server::{Home, ServeError, Setup};
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Exit, Result},
    view::out,
};

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "serve-in-background";

/// How long a server may hold its lock without listening, as it does when it recovers or leaves.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(30);
pub const LOCK_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The one line that a new server sends to the command that started it.
#[derive(Serialize, Deserialize)]
enum Startup {
    Ready,
    AlreadyRunning,
    Failed(String),
}

/// Connects, starting a server if there is none. Of many commands at once, one starts it.
pub fn connect_or_start(home: &Home) -> Result<UnixStream> {
    if let Ok(stream) = home.connect() {
        return Ok(stream);
    }
    home.prepare().map_err(Error::failed)?;
    let deadline = Instant::now() + LONGEST_SILENCE;
    let folder = home.path().display();
    let cannot_start = |cause| Error::failed(format!("cannot start a server in {folder}: {cause}"));
    let _turn = home.lock_starting().map_err(cannot_start)?;
    loop {
        match home.connect() {
            Ok(stream) => return Ok(stream),
            Err(error) if nobody_listens(&error) && Instant::now() < deadline => {}
            Err(error) => {
                return Err(Error::failed(format!("cannot reach the server in {folder}: {error}")));
            }
        }
        let startup = match home.is_served() {
            true => Ok(Startup::AlreadyRunning),
            false => check_starts_on_demand(home).map(|()| start(home))?,
        };
        match startup.map_err(cannot_start)? {
            Startup::Ready => logout::danger().into_iter().for_each(out::warn),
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

fn start(home: &Home) -> io::Result<Startup> {
    let mut line = String::new();
    // One that is killed as it starts says nothing, and the next may well live.
    for _ in 0..3 {
        if BufReader::new(spawn::detached_server(home)?).read_line(&mut line)? > 0 {
            break;
        }
    }
    Ok(serde_json::from_str(&line).unwrap_or_else(|_| {
        let log = home.server_log();
        Startup::Failed(format!("the server died as it started; see {}", log.display()))
    }))
}

/// Serves, and reports how the start went on standard output, which is the starter's pipe.
pub fn serve(home: &Home) -> Result<Exit> {
    let mut pipe = Some(take_stdout().map_err(Error::failed)?);
    let mut report = |startup: Startup| {
        if let (Some(mut pipe), Ok(line)) = (pipe.take(), serde_json::to_string(&startup)) {
            // The starter may have gone; other commands can still use the server.
            let _ = writeln!(pipe, "{line}");
        }
    };
    let options = crate::commands::serve::configured_options(home).inspect_err(|cause| {
        report(Startup::Failed(format!("the server cannot start: {cause}")))
    })?;
    match ganger_server::serve(home, options, |_| report(Startup::Ready)) {
        Ok(()) => Ok(Exit::SUCCESS),
        Err(ServeError::AlreadyRunning) => {
            report(Startup::AlreadyRunning);
            Ok(Exit::UNAVAILABLE)
        }
        Err(ServeError::Failed(cause)) => {
            report(Startup::Failed(format!("the server cannot start: {cause:#}")));
            Err(Error::failed(cause))
        }
    }
}

/// Moves standard output where no child inherits it, and puts the log in its place.
fn take_stdout() -> io::Result<File> {
    let pipe = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(pipe.into())
}
