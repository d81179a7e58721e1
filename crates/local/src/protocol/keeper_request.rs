//! The engine's request to the supervisor for a keeper.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixListener,
    },
};

use ganger_engine::Clock;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use crate::{cgroup::Cgroups, keeper_id::KeeperId};

/// What a keeper is told when it is forked.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeeperConfig {
    pub id: KeeperId,
    pub keeper_dir: OsString,
    pub log_dir: OsString,
    pub cgroups: Cgroups,
    pub clock: Clock,
}

/// Asks for a keeper. The engine makes the socket and the journal and passes their descriptors, so
/// that it knows of every keeper that can exist.
pub struct KeeperRequest {
    pub config: KeeperConfig,
    /// The keeper's socket, in which the engine's connection already waits.
    pub listener: UnixListener,
    /// The keeper's journal, which is already locked.
    pub journal: File,
}

impl KeeperRequest {
    pub fn send(&self, socket: &OwnedFd) -> io::Result<()> {
        let body = postcard::to_stdvec(&self.config).map_err(io::Error::other)?;
        let fds = [self.listener.as_fd(), self.journal.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&fds));
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        sendmsg(socket, &[IoSlice::new(&body)], &mut control, flags)?;
        Ok(())
    }

    /// Returns `None` if the engine has gone.
    pub fn receive(socket: &OwnedFd) -> io::Result<Option<Self>> {
        let mut body = vec![0; 32 << 10];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let length = recvmsg(socket, &mut [IoSliceMut::new(&mut body)], &mut control, flags)?.bytes;
        if length == 0 {
            return Ok(None);
        }
        let config = postcard::from_bytes(&body[..length]).map_err(io::Error::other)?;
        if let Some(RecvAncillaryMessage::ScmRights(mut fds)) = control.drain().next()
            && let (Some(listener), Some(journal)) = (fds.next(), fds.next())
        {
            return Ok(Some(Self { config, listener: listener.into(), journal: journal.into() }));
        }
        Err(io::Error::other("the descriptors did not arrive"))
    }
}
