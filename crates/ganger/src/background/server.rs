//! The server's side of a start on demand.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::fd::AsFd,
};

use ganger_client::Home;
use ganger_server::{ServeError, ServeOptions};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::protocol::{Mode, Startup};
use crate::{
    error::{Error, Exit, Result},
    server_options::Config,
};

const OOM_SCORE: &str = "/proc/self/oom_score_adj";

/// Serves, and reports how the start went on standard output, which is the starter's pipe.
pub fn serve(home: &Home, mode: Mode) -> Result<Exit> {
    if mode == Mode::Detached {
        shed_inheritance();
    }
    if let Ok(log) = home.open_server_log() {
        // Under systemd, standard error is the journal until now.
        let _ = rustix::stdio::dup2_stderr(log);
    }
    let mut pipe = Some(take_stdout().map_err(Error::failed)?);
    let mut report = |startup: Startup| {
        if let (Some(mut pipe), Ok(line)) = (pipe.take(), serde_json::to_string(&startup)) {
            // The starter may have gone; other commands can still use the server.
            let _ = writeln!(pipe, "{line}");
        }
    };
    let options = configure(home).inspect_err(|cause| {
        report(Startup::Failed(format!("the server cannot start: {cause}")))
    })?;
    let on_ready = |_| {
        tell_systemd_ready();
        report(Startup::Ready);
    };
    match ganger_server::serve(home, options, on_ready) {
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

/// Does nothing unless systemd has started this process, and waits to be told.
pub fn tell_systemd_ready() {
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
}

/// Starts the log, in the form that the configuration file asks for. `None` if there is no file.
fn configure(home: &Home) -> Result<Option<ServeOptions>> {
    let config = Config::of(home)?;
    ganger_server::start_logging(config.as_ref().is_some_and(|config| config.json));
    config.map(|config| config.into_on_demand_options(home)).transpose()
}

/// Undoes what came down from the starter, as far as the kernel lets this account.
fn shed_inheritance() {
    // By this name and a mark in its environment, a keeper knows it for no part of an attempt.
    let _ = rustix::thread::set_name(c"ganger");
    ganger_local::leave_attempt();
    ganger_linux::settings::reset_to_login();
    let _ = rustix::process::setpriority_process(None, 0);
    reset_scheduling_classes();
    if fs::read_to_string(OOM_SCORE).is_ok_and(|score| !score.starts_with('-')) {
        let _ = fs::write(OOM_SCORE, "0");
    }
    let mut every_cpu = CpuSet::new();
    for cpu in 0..CpuSet::MAX_CPU {
        every_cpu.set(cpu);
    }
    let _ = sched_setaffinity(None, &every_cpu);
}

/// Undoes `ionice`, and `chrt --idle` or `--batch`.
#[expect(unsafe_code, reason = "no wrapper has these calls")]
fn reset_scheduling_classes() {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    let no_priority: libc::c_int = 0;
    // SAFETY: the one pointer is to a live local, which is all that the kernel's `sched_param` has.
    unsafe {
        libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
        libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_OTHER, &no_priority);
    }
}

/// Moves standard output where no child inherits it, and puts the log in its place.
fn take_stdout() -> io::Result<File> {
    let pipe = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(pipe.into())
}
