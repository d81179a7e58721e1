//! How a command finds a server whose lock and socket have been deleted.
//!
//! The server listens on an abstract socket, which no `rm` reaches. A command that sees no server
//! knocks there before it starts another. The server then checks its folder, and hangs up.

use std::{future, io::Read, os::unix::net, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ganger_local::session::peer_uid;
use ring::digest::{SHA256, digest};
use rustix::{
    net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
    process::{Uid, geteuid},
};
use tokio::net::{UnixListener, UnixStream};

use crate::{Home, host::Host};

/// It allows for copying a large store.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// After a failure to accept, which is mostly for want of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Knocks {
    /// `None` if somebody else has the name. Then only inotify tells of deletions.
    listener: Option<UnixListener>,
    /// Any account may knock, and not only the server's own.
    is_shared: bool,
}

impl Knocks {
    pub fn listen(host: &Host) -> Self {
        let listener = UnixListener::bind(format!("\0{}", name(&host.home, geteuid()))).ok();
        Self { listener, is_shared: host.sharing.is_some() }
    }

    pub async fn next(&self) -> UnixStream {
        let Some(listener) = &self.listener else { return future::pending().await };
        let is_own = |caller: &UnixStream| {
            caller.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw())
        };
        loop {
            match listener.accept().await {
                Ok((caller, _)) if self.is_shared || is_own(&caller) => return caller,
                Ok(_) => {}
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

/// Says whether a server that `owner` runs has answered.
pub fn knock(home: &Home, owner: Uid) -> bool {
    let connect = || {
        // Anybody may take the name, and must not be able to hold us up with it.
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        rustix::net::connect(
            &socket,
            &SocketAddrUnix::new_abstract_name(name(home, owner).as_bytes())?,
        )?;
        rustix::io::Result::Ok(net::UnixStream::from(socket))
    };
    let Ok(mut server) = connect() else { return false };
    peer_uid(&server) == Some(owner.as_raw())
        && server.set_nonblocking(false).is_ok()
        && server.set_read_timeout(Some(ANSWER_TIMEOUT)).is_ok()
        && server.read(&mut [0]).is_ok()
}

fn name(home: &Home, owner: Uid) -> String {
    let path = digest(&SHA256, home.real_path().as_os_str().as_encoded_bytes());
    format!("ganger/{}/{}", owner.as_raw(), BASE64_URL_SAFE_NO_PAD.encode(path))
}
