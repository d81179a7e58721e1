//! The engine's side of its supervisor.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use ganger_linux::systemd::Scope;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use super::{OWN_SCOPE_ARG, SUPERVISOR_ARG};
use crate::{process::OWN_IMAGE, protocol::KeeperRequest};

/// How long after its socket has closed a process that is exiting may take to be reaped.
const EXIT_TIMEOUT: Duration = Duration::from_millis(100);

/// The engine's connection to a supervisor that it has started. Dropping this lets the supervisor
/// exit, once it has no keepers.
pub struct SupervisorHandle {
    socket: OwnedFd,
    /// Gets the supervisor's exit status.
    reaped: mpsc::Receiver<io::Result<ExitStatus>>,
}

impl SupervisorHandle {
    pub fn spawn() -> io::Result<Self> {
        let mut command = Command::new(OWN_IMAGE);
        Self::start(command.arg0("ganger").arg(SUPERVISOR_ARG).stderr(Stdio::null()))
    }

    /// Starts the supervisor in a scope, without waiting for systemd. If that refuses, requests
    /// fail, and [`Self::failure`] says so.
    pub fn spawn_in(scope: &Scope) -> io::Result<Self> {
        // To systemd-run, `/proc/self` would be itself.
        let mut command = scope.command(&format!("/proc/{}/exe", std::process::id()));
        Self::start(command.args([SUPERVISOR_ARG, OWN_SCOPE_ARG]))
    }

    fn start(command: &mut Command) -> io::Result<Self> {
        let (socket, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        // The thread comes first. A child that nobody reaps would count against the limit of
        // processes for good, and a shortage would then never end.
        let (hand_over, handed) = mpsc::channel::<Child>();
        let (sender, reaped) = mpsc::channel();
        thread::Builder::new().name("reaper".into()).spawn(move || {
            if let Ok(mut child) = handed.recv() {
                let _ = sender.send(child.wait());
            }
        })?;
        let child = command.stdin(theirs).stdout(Stdio::null()).spawn()?;
        tracing::debug!(pid = child.id(), "started a supervisor");
        hand_over.send(child).expect("the reaper waits for it");
        Ok(Self { socket, reaped })
    }

    /// Why a supervisor that takes no more requests never began, if that is so. One that has begun
    /// ends only with 0 or by a signal.
    pub fn failure(self) -> Option<io::Error> {
        let status = self.reaped.recv_timeout(EXIT_TIMEOUT).ok()?.ok()?;
        match status.code() {
            None | Some(0) => None,
            Some(_) => Some(io::Error::other(format!("systemd-run ended with {status}"))),
        }
    }

    pub fn request(&self, request: &KeeperRequest) -> io::Result<()> {
        request.send(&self.socket)
    }

    /// Lets the supervisor exit, and waits a while for that.
    pub fn shut_down(self, timeout: Duration) {
        drop(self.socket);
        let _ = self.reaped.recv_timeout(timeout);
    }
}
