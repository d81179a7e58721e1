//! The engine's side of its supervisor.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use super::{ARG, Request};

/// Dropping it lets the supervisor exit, once it has no keepers.
pub struct Handle {
    socket: OwnedFd,
    /// Disconnects when the supervisor has been reaped.
    reaped: mpsc::Receiver<()>,
}

impl Handle {
    pub fn spawn() -> io::Result<Self> {
        let (socket, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let mut child = Command::new(crate::process::OWN_IMAGE)
            .arg0("ganger")
            .arg(ARG)
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let (sender, reaped) = mpsc::channel();
        thread::Builder::new().name("reaper".into()).spawn(move || {
            let _ = child.wait();
            drop(sender);
        })?;
        Ok(Self { socket, reaped })
    }

    pub fn request(&self, request: &Request) -> io::Result<()> {
        request.send(&self.socket)
    }

    /// Lets the supervisor exit, and waits a while for that.
    pub fn dismiss(self, patience: Duration) {
        drop(self.socket);
        let _ = self.reaped.recv_timeout(patience);
    }
}
