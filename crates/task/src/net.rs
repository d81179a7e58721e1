//! Connecting, to the controller and to other members.

use std::{
    fs::File,
    io::{self, ErrorKind},
    net::{TcpStream, ToSocketAddrs},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::Path,
    time::Duration,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Tries each address that `HOST:PORT` has, in turn.
pub fn connect_tcp(authority: &str) -> io::Result<TcpStream> {
    let mut last_error = ErrorKind::AddrNotAvailable.into();
    for address in authority.to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

/// A socket's path is limited to 107 bytes, so a longer one is reached through its open folder.
pub fn connect_unix(path: &Path) -> io::Result<UnixStream> {
    match (UnixStream::connect(path), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name)) if error.kind() == ErrorKind::InvalidInput => {
            let folder = File::open(folder)?;
            UnixStream::connect(
                Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
            )
        }
        (outcome, ..) => outcome,
    }
}
