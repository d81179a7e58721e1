//! How a command finds a server whose lock and socket have been deleted.
//!
//! The server listens on an abstract socket, which no `rm` reaches. A command that sees no server
//! pings it there before it starts another. The server then checks its folder, and hangs up.

use std::{io::Read, os::unix::net, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use rustix::{
    net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
    process::Uid,
};

use super::{home::Home, socket::peer_is};

/// How long a server may take to answer, which allows for copying a large store.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Says whether a server that `owner` runs has answered.
pub fn ping(home: &Home, owner: Uid) -> bool {
    let connect = || {
        // Anybody may take the name, and must not be able to hold us up with it.
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(
            &socket,
            &SocketAddrUnix::new_abstract_name(socket_name(home, owner).as_bytes())?,
        )?;
        rustix::io::Result::Ok(net::UnixStream::from(socket))
    };
    let Ok(mut server) = connect() else { return false };
    peer_is(&server, owner)
        && server.set_nonblocking(false).is_ok()
        && server.set_read_timeout(Some(ANSWER_TIMEOUT)).is_ok()
        && server.read(&mut [0]).is_ok()
}

/// The abstract socket on which the server of `home` listens for pings.
pub fn socket_name(home: &Home, owner: Uid) -> String {
    let path = digest(&SHA256, home.real_path().as_os_str().as_encoded_bytes());
    format!("ganger/{}/{}", owner.as_raw(), BASE64_URL_SAFE_NO_PAD.encode(path))
}
