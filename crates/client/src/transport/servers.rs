//! Servers that are reached over TCP: which of them to ask, and when to give up on one.

use std::{
    io::{self, ErrorKind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use http_body_util::Empty;
use hyper::{body::Bytes, header};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::request::Connection;
use crate::{
    error::{Error, Result},
    net::{Address, Dialer},
};

/// A server that has been silent for this long is asked whether it is still there.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The controllers of one installation, any of which can answer a request.
///
/// Requests keep to the server that took the last connection, until that one fails.
pub(super) struct Servers {
    list: Vec<Server>,
    dialer: Dialer,
    /// The index of the server to try first.
    preferred: AtomicUsize,
    /// Until one has answered, it is likelier that the options are wrong than that all are down.
    has_reached_one: AtomicBool,
}

struct Server {
    address: Address,
    /// All requests to this server share one probe.
    last_probe: Mutex<Option<Probe>>,
}

struct Probe {
    at: Instant,
    was_silent: bool,
}

/// Ends one exchange if its server stops answering. A server that is paused or cut off closes no
/// connection, and a healthy one may rightly say nothing for hours, so only a probe can tell.
pub(super) struct Watchdog {
    servers: Arc<Servers>,
    index: usize,
}

impl Servers {
    pub fn new(addresses: Vec<Address>, dialer: Dialer) -> Result<Self> {
        let mut list = Vec::new();
        for address in addresses {
            dialer.check(&address).map_err(Error::input)?;
            list.push(Server { address, last_probe: Mutex::default() });
        }
        Ok(Self { list, dialer, preferred: 0.into(), has_reached_one: false.into() })
    }

    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.list.iter().map(|server| &server.address)
    }

    /// Connects to the first server that will have it.
    pub async fn connect(self: &Arc<Self>) -> Result<(Connection, Watchdog)> {
        let first = self.preferred.load(Relaxed);
        let mut causes = Vec::new();
        for index in (first..self.list.len()).chain(0..first) {
            let address = &self.list[index].address;
            match self.dialer.dial(address).await {
                Ok(connection) => {
                    self.preferred.store(index, Relaxed);
                    self.has_reached_one.store(true, Relaxed);
                    return Ok((connection, Watchdog { servers: Arc::clone(self), index }));
                }
                Err(error) => causes.push(format!("cannot reach {address}: {error}")),
            }
        }
        let causes = causes.join("; ");
        if self.has_reached_one.load(Relaxed) {
            Err(Error::Disconnected(causes))
        } else {
            Err(Error::Failed(causes))
        }
    }

    async fn is_silent(&self, server: &Server) -> bool {
        let mut last_probe = server.last_probe.lock().await;
        if let Some(probe) = &*last_probe
            && probe.at.elapsed() < PROBE_INTERVAL
        {
            return probe.was_silent;
        }
        let is_silent = match timeout(PROBE_TIMEOUT, self.probe(&server.address)).await {
            Ok(Ok(())) => false,
            // A server that refuses is there, if only too busy. Had it gone, the connection of the
            // exchange itself would say so.
            Ok(Err(error)) => {
                matches!(error.kind(), ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable)
            }
            Err(_) => true,
        };
        *last_probe = Some(Probe { at: Instant::now(), was_silent: is_silent });
        is_silent
    }

    /// Any answer will do, whatever its status.
    async fn probe(&self, address: &Address) -> io::Result<()> {
        let request = hyper::Request::get("/healthz").header(header::HOST, address.authority());
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let mut connection = self.dialer.dial(address).await?;
        connection.send_request(request).await.map_err(io::Error::other)?;
        Ok(())
    }
}

impl Watchdog {
    pub fn address(&self) -> &Address {
        &self.servers.list[self.index].address
    }

    /// Has later requests try the next server first, unless they have moved on already.
    pub fn fail_over(&self) {
        let next = (self.index + 1) % self.servers.list.len();
        let _ = self.servers.preferred.compare_exchange(self.index, next, Relaxed, Relaxed);
    }

    pub async fn guard<T>(&self, exchange: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = exchange => outcome,
            () = self.until_silent() => {
                self.fail_over();
                Err(Error::Disconnected(format!("{} has stopped answering", self.address())))
            }
        }
    }

    async fn until_silent(&self) {
        loop {
            sleep(PROBE_INTERVAL).await;
            if self.servers.is_silent(&self.servers.list[self.index]).await {
                return;
            }
        }
    }
}
