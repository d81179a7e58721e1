//! A relay's end of its socket: meeting the server, and reading the client's lines.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::unix::net::{SocketAddr, UnixListener, UnixStream},
    time::{Duration, Instant},
};

use ganger_api::SessionInput;
use ganger_linux::peer_uid;
use rustix::{
    event::{PollFd, PollFlags},
    process::geteuid,
};

use crate::sys;

/// How long a task waits for its first client.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_LINE: u64 = 1 << 20;

/// Whether the peer is root or this account, as a server is.
fn is_trusted(stream: &UnixStream) -> bool {
    peer_uid(stream).is_some_and(|uid| uid == 0 || uid == geteuid().as_raw())
}

pub fn connect(address: &SocketAddr) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(address)?;
    if is_trusted(&stream) { Ok(stream) } else { Err(ErrorKind::PermissionDenied.into()) }
}

/// The next connection that is trusted, or `None` at the deadline.
pub fn accept(
    listener: &UnixListener,
    deadline: Option<Instant>,
) -> io::Result<Option<UnixStream>> {
    listener.set_nonblocking(true)?;
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        sys::wait(&mut [PollFd::new(listener, PollFlags::IN)], deadline);
        if let Ok((stream, _)) = listener.accept()
            && is_trusted(&stream)
        {
            return Ok(Some(stream));
        }
    }
    Ok(None)
}

/// Returns `None` when the client has gone, or has sent something that cannot be read.
pub fn next_input(lines: &mut BufReader<UnixStream>) -> Option<SessionInput> {
    loop {
        let mut line = Vec::new();
        lines.take(LONGEST_LINE).read_until(b'\n', &mut line).ok()?;
        match serde_json::from_slice(&line) {
            Ok(input) => return Some(input),
            // A client of a later release may say more.
            Err(_) if is_of_unknown_kind(&line) => {}
            Err(_) => return None,
        }
    }
}

fn is_of_unknown_kind(line: &[u8]) -> bool {
    let object = serde_json::from_slice::<serde_json::Map<_, _>>(line);
    // Input that cannot be read must not be left out unnoticed.
    object.is_ok_and(|object| !object.contains_key("stdin"))
}
