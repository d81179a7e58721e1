//! Calls to the controller, which are made again for as long as it is away.

mod io_thread;
#[cfg(test)]
mod tests;
mod transport;

use std::{
    env,
    io::{self, Write},
    net::IpAddr,
    thread::sleep,
    time::{Duration, Instant},
};

use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::Bytes,
    header::{self, HeaderValue},
};
use serde::Deserialize;

use self::transport::{Transport, tls_failure};
use crate::{
    error::{Error, Result},
    wire::{INVITATION_VARIABLE, Invitation, ROUTE, TeamNews, TeamRequest},
};

/// Longer than the controller holds a call, and than an election takes.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// An outage that lasts this long is mentioned on standard error.
const WARN_AFTER: Duration = Duration::from_secs(10);

/// The controller, as one attempt calls it.
///
/// Tasks outlive the controller, so a call returns only with an answer, or with a failure that
/// trying again would not mend. Any number of threads may call at once.
pub struct Controller {
    url: String,
    authorization: HeaderValue,
    transport: Transport,
}

/// Why one try at a call gave no news.
enum Failure {
    /// The controller is away, or has no leader yet.
    Outage(io::Error),
    Permanent(Error),
}

/// The body of a reply that is no success.
#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Controller {
    pub fn from_env() -> Result<Self> {
        let json = env::var(INVITATION_VARIABLE).map_err(|_| not_in_a_team())?;
        // The parser's own error could quote the token.
        let invitation = serde_json::from_str(&json).map_err(|_| not_in_a_team())?;
        Self::new(invitation, CALL_TIMEOUT)
    }

    fn new(invitation: Invitation, timeout: Duration) -> Result<Self> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", invitation.token))
            .map_err(|_| not_in_a_team())?;
        authorization.set_sensitive(true);
        let transport = Transport::new(&invitation, timeout)?;
        Ok(Self { url: invitation.url, authorization, transport })
    }

    /// The address from which this process reaches the controller, and so its peers.
    pub fn own_ip(&self) -> Result<IpAddr> {
        self.retry(|| self.transport.own_ip().map_err(Failure::Outage))
    }

    pub fn call(&self, request: &TeamRequest) -> Result<TeamNews> {
        let body = serde_json::to_vec(request).map_err(Error::failed)?;
        let request = Request::post(ROUTE)
            .header(header::HOST, "ganger")
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(Bytes::from(body)))
            .map_err(Error::failed)?;
        self.retry(|| news_in(&self.transport.send(request.clone()).map_err(Failure::Outage)?))
    }

    fn retry<T>(&self, try_once: impl Fn() -> Result<T, Failure>) -> Result<T> {
        let began = Instant::now();
        let mut has_warned = false;
        loop {
            let error = match try_once() {
                Ok(value) => return Ok(value),
                Err(Failure::Permanent(error)) => return Err(error),
                Err(Failure::Outage(error)) => error,
            };
            if tls_failure(&error).is_some() {
                return Err(Error::Failed(format!("cannot talk to {}: {error}", self.url)));
            }
            if !has_warned && began.elapsed() > WARN_AFTER {
                has_warned = true;
                let _ =
                    writeln!(io::stderr(), "ganger: still trying to reach {}: {error}", self.url);
            }
            sleep(RETRY_INTERVAL);
        }
    }
}

fn not_in_a_team() -> Error {
    Error::Invalid("this is no task with `team` in its job file".into())
}

fn news_in(reply: &Response<Bytes>) -> Result<TeamNews, Failure> {
    let body = reply.body();
    let message = || match serde_json::from_slice(body) {
        Ok(Refusal { message }) => message,
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    };
    match reply.status() {
        StatusCode::OK => {
            serde_json::from_slice(body).map_err(|error| Failure::Outage(error.into()))
        }
        StatusCode::UNAUTHORIZED => Err(Failure::Permanent(Error::Replaced)),
        status if status.is_client_error() => Err(Failure::Permanent(Error::Invalid(message()))),
        _ => Err(Failure::Outage(io::Error::other(message()))),
    }
}
