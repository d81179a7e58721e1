//! Servers that are reached over TCP: which of them to ask, and when to give up on one.

use std::{
    convert::Infallible,
    io::{self, ErrorKind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use ganger_api::ErrorKind::Unavailable;
use ganger_client::net::{Address, Dialer};
use hyper::{
    Method,
    body::{Body, Bytes},
    client::conn::http1::SendRequest,
    header::{self, HeaderValue},
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{
    http::{Reply, Request, broken},
    session::Feed,
};
use crate::error::{Error, Result};

/// A server that has been silent for this long is asked whether it is still there.
const QUIET: Duration = Duration::from_secs(2);
const PROBE_LIMIT: Duration = Duration::from_secs(3);

pub struct Remote {
    servers: Vec<Server>,
    dialer: Dialer,
    authorization: HeaderValue,
    /// The server to try first.
    preferred: AtomicUsize,
    /// Until one has answered, it is likelier that the options are wrong than that all are down.
    has_reached: AtomicBool,
}

struct Server {
    address: Address,
    /// When it was last probed, and whether it was silent. All requests share one probe.
    probed: Mutex<Option<(Instant, bool)>>,
}

/// Watches over one exchange. A server that is paused or cut off closes no connection.
pub struct Pulse(Arc<Remote>, usize);

impl Remote {
    pub fn new(addresses: Vec<Address>, dialer: Dialer, token: &str) -> Result<Self> {
        addresses.iter().try_for_each(|address| dialer.check(address)).map_err(Error::input)?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Error::input("the token has a character that no token has"))?;
        authorization.set_sensitive(true);
        let server = |address| Server { address, probed: Mutex::default() };
        let servers = addresses.into_iter().map(server).collect();
        Ok(Self { servers, dialer, authorization, preferred: 0.into(), has_reached: false.into() })
    }

    pub fn addresses(&self) -> String {
        let each: Vec<_> = self.servers.iter().map(|server| server.address.to_string()).collect();
        each.join(", ")
    }

    /// Sends the request once, to the first server that takes a connection.
    pub async fn send(self: &Arc<Self>, request: &Request) -> Result<Reply> {
        let (chosen, link) = self.dial().await?;
        let (pulse, host) =
            (Pulse(Arc::clone(self), chosen), self.servers[chosen].address.authority());
        let reply = pulse.guard(request.send(link, &host, Some(&self.authorization))).await;
        if reply
            .as_ref()
            .is_err_and(|it| matches!(it, Error::Disconnected(_)) || it.is(Unavailable))
        {
            self.pass_over(chosen);
        }
        Ok(reply?.watched_by(pulse))
    }

    /// For a request whose body lasts as long as its reply.
    pub async fn open(self: &Arc<Self>, mut request: hyper::Request<Feed>) -> Result<Reply> {
        let (chosen, mut link) = self.dial().await?;
        let host = HeaderValue::try_from(self.servers[chosen].address.authority())
            .map_err(Error::input)?;
        request
            .headers_mut()
            .extend([(header::HOST, host), (header::AUTHORIZATION, self.authorization.clone())]);
        let pulse = Pulse(Arc::clone(self), chosen);
        let reply = pulse
            .guard(async { Reply::of(link.send_request(request).await.map_err(broken)?).await });
        Ok(reply.await?.watched_by(pulse))
    }

    async fn dial<B>(&self) -> Result<(usize, SendRequest<B>)>
    where
        B: Body<Data = Bytes, Error = Infallible> + Send + 'static,
    {
        let (first, count) = (self.preferred.load(Relaxed), self.servers.len());
        let mut causes = Vec::new();
        for chosen in (first..count).chain(0..first) {
            let address = &self.servers[chosen].address;
            match self.dialer.dial(address).await {
                Ok(link) => {
                    self.preferred.store(chosen, Relaxed);
                    self.has_reached.store(true, Relaxed);
                    return Ok((chosen, link));
                }
                Err(error) => causes.push(format!("cannot reach {address}: {error}")),
            }
        }
        let causes = causes.join("; ");
        Err(if self.has_reached.load(Relaxed) { broken(causes) } else { Error::Failed(causes) })
    }

    fn pass_over(&self, server: usize) {
        let next = (server + 1) % self.servers.len();
        let _ = self.preferred.compare_exchange(server, next, Relaxed, Relaxed);
    }

    async fn is_silent(&self, server: &Server) -> bool {
        let mut probed = server.probed.lock().await;
        if let Some((_, was_silent)) = probed.filter(|(at, _)| at.elapsed() < QUIET) {
            return was_silent;
        }
        let probe = async {
            let link = self.dialer.dial(&server.address).await?;
            let health = Request::bare(Method::GET, "/healthz".into());
            drop(health.send(link, &server.address.authority(), None).await);
            io::Result::Ok(())
        };
        // One that refuses is there, if only too busy. Had it gone, our connection would say so.
        let is_silent = timeout(PROBE_LIMIT, probe).await.map_or(true, |probed| {
            use ErrorKind::{HostUnreachable, NetworkUnreachable};
            probed.is_err_and(|error| matches!(error.kind(), HostUnreachable | NetworkUnreachable))
        });
        *probed = Some((Instant::now(), is_silent));
        is_silent
    }
}

impl Pulse {
    pub async fn guard<T>(&self, exchange: impl Future<Output = Result<T>>) -> Result<T> {
        let Self(remote, chosen) = self;
        let server = &remote.servers[*chosen];
        let silence = async {
            sleep(QUIET).await;
            while !remote.is_silent(server).await {
                sleep(QUIET).await;
            }
        };
        tokio::select! {
            biased;
            outcome = exchange => outcome,
            () = silence => {
                remote.pass_over(*chosen);
                Err(broken(format_args!("{} has stopped answering", server.address)))
            }
        }
    }
}
