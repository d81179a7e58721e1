//! Listens for the [pings](ganger_client::folder::ping) of commands that cannot find the server.

use std::{future, time::Duration};

use ganger_client::folder::ping::socket_name;
use rustix::process::geteuid;
use tokio::net::{UnixListener, UnixStream};

use crate::host::Host;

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
        let listener = UnixListener::bind(format!("\0{}", socket_name(&host.home, geteuid()))).ok();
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
