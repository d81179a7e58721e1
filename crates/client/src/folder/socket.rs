//! What a Unix socket tells of its other end.

use std::{io, os::unix::net::UnixStream};

use rustix::{net::sockopt::socket_peercred, process::Uid};

/// Whether a failure to connect means only that no server is running.
pub fn nobody_listens(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused)
}

/// Whether the process at the other end is this user's.
pub(super) fn peer_is(socket: &UnixStream, user: Uid) -> bool {
    socket_peercred(socket).is_ok_and(|peer| peer.uid == user)
}
