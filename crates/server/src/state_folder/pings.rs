//! Listens for the [pings](ganger_client::folder::ping) of commands that cannot find the server.

use std::future;

use ganger_client::folder::ping::socket_name;
use rustix::process::geteuid;
use tokio::net::{UnixListener, UnixStream};

use crate::{os::ACCEPT_BACKOFF, server_state::ServerState};

/// An abstract socket, which has no file and so cannot be deleted with the state folder.
pub struct Pings {
    /// `None` if somebody else has the name. Then only inotify tells of deletions.
    listener: Option<UnixListener>,
    /// Any account may ping, and not only the server's own.
    is_shared: bool,
}

impl Pings {
    pub fn listen(server: &ServerState) -> Self {
        let listener =
            UnixListener::bind(format!("\0{}", socket_name(&server.home, geteuid()))).ok();
        Self { listener, is_shared: server.sharing.is_some() }
    }

    /// Waits for a ping. Closing the stream tells its sender to look for the server again.
    pub async fn next(&self) -> UnixStream {
        let Some(listener) = &self.listener else { return future::pending().await };
        let is_own = |caller: &UnixStream| {
            caller.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw())
        };
        loop {
            match listener.accept().await {
                Ok((caller, _)) if self.is_shared || is_own(&caller) => return caller,
                Ok(_) => {}
                Err(_) => tokio::time::sleep(ACCEPT_BACKOFF).await,
            }
        }
    }
}
