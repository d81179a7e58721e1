//! Telling a server that restarts, which is waited out, from one that keeps failing.

use std::time::{Duration, Instant};

use ganger_api::ErrorKind;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::Client;
use crate::{
    background,
    error::{Error, Result},
};

/// Time for someone else to bring the server back, with their options, before we start it.
const RESTART_WINDOW: Duration = Duration::from_secs(2);
/// For a server that we cannot start: time for a failover, or for its machine to restart it.
const FAILOVER_WINDOW: Duration = Duration::from_secs(60);
const FIRST_PROBE: Duration = Duration::from_millis(20);
const REMOTE_PROBES: Duration = Duration::from_millis(250);
/// Failures further apart than this have nothing to do with each other.
const MEMORY: Duration = Duration::from_secs(10);
const MOST_FAILURES_OF_ONE_SERVER: u32 = 3;
/// Ends the loop in which a request crashes every server that it reaches.
const MOST_FAILURES: u32 = 50;

/// The recent failures of one request.
#[derive(Default)]
pub struct Outage {
    latest: Option<Instant>,
    failures: u32,
    /// When the server that answered last was started, which tells it from any other.
    server: Option<Timestamp>,
    failures_of_server: u32,
}

impl Outage {
    /// Returns when the request is worth sending again, or else gives the error back.
    pub async fn ride_out(&mut self, client: &Client, error: Error) -> Result<()> {
        // A server on its way out may answer that it is unavailable.
        if !matches!(error, Error::Disconnected(_)) && !error.is(ErrorKind::Unavailable) {
            return Err(error);
        }
        if self.latest.is_some_and(|latest| latest.elapsed() > MEMORY) {
            *self = Self::default();
        }
        let server = match client.home().map(background::check_starts_on_demand) {
            Some(Ok(())) => timeout(RESTART_WINDOW, next_answer(client)).await.ok(),
            _ => match timeout(FAILOVER_WINDOW, next_answer(client)).await {
                Ok(answer) => Some(answer),
                Err(_) => return Err(error),
            },
        };
        let server = server.transpose()?;
        let same = server.is_some() && server == self.server;
        *self = Self {
            latest: Some(Instant::now()),
            failures: self.failures + 1,
            server,
            failures_of_server: if same { self.failures_of_server + 1 } else { 0 },
        };
        let hopeless = self.failures >= MOST_FAILURES
            || self.failures_of_server >= MOST_FAILURES_OF_ONE_SERVER;
        if hopeless { Err(error) } else { Ok(()) }
    }
}

async fn next_answer(client: &Client) -> Result<Timestamp> {
    let mut pause = FIRST_PROBE;
    loop {
        sleep(pause).await;
        match client.server().await {
            Ok(Some(server)) => return Ok(server.started_at),
            Err(error) if error.is(ErrorKind::Unauthenticated) => return Err(error),
            _ if client.home().is_none() => pause = REMOTE_PROBES,
            _ => {}
        }
    }
}
