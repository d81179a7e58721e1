//! Telling a server that restarts, which is waited out, from one that keeps failing.

use std::time::{Duration, Instant};

use ganger_api::ErrorKind;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use crate::{
    error::{Error, Result},
    transport::Endpoint,
};

/// Time for someone else to bring the server back, with their options, before we start it.
const RESTART_TIMEOUT: Duration = Duration::from_secs(2);
/// Time for a server that we cannot start to fail over, or to be restarted by its machine.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(60);
const SHORT_PROBE_INTERVAL: Duration = Duration::from_millis(20);
/// The interval for a server that others use too, once it has failed to answer.
const LONG_PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// Failures further apart than this have nothing to do with each other.
const FORGET_AFTER: Duration = Duration::from_secs(10);
const MOST_FAILURES_OF_ONE_SERVER: u32 = 3;
/// Ends the loop in which a request crashes every server that it reaches.
const MOST_FAILURES: u32 = 50;

/// The recent failures of one request, from which it is decided whether to send it again.
///
/// Every wait is bounded, and so is the number of tries in quick succession.
#[derive(Default)]
pub struct Outage {
    last_failure: Option<Instant>,
    failures: u32,
    /// When the server that answered last was started, which tells it from any other.
    server: Option<Timestamp>,
    failures_of_server: u32,
}

impl Outage {
    /// Returns when the request is worth sending again, or else gives the error back.
    pub async fn wait_out(&mut self, endpoint: &Endpoint, error: Error) -> Result<()> {
        if !error.may_be_outage() {
            return Err(error);
        }
        if self.last_failure.is_some_and(|at| at.elapsed() > FORGET_AFTER) {
            *self = Self::default();
        }
        let can_start_one = endpoint.starts_on_demand();
        let limit = if can_start_one { RESTART_TIMEOUT } else { FAILOVER_TIMEOUT };
        match timeout(limit, next_answer(endpoint)).await {
            Ok(server) => self.count_failure(Some(server?)),
            Err(_) if can_start_one => self.count_failure(None),
            Err(_) => return Err(error),
        }
        if self.is_hopeless() { Err(error) } else { Ok(()) }
    }

    fn count_failure(&mut self, server: Option<Timestamp>) {
        if server.is_some() && server == self.server {
            self.failures_of_server += 1;
        } else {
            self.failures_of_server = 0;
        }
        self.server = server;
        self.failures += 1;
        self.last_failure = Some(Instant::now());
    }

    fn is_hopeless(&self) -> bool {
        self.failures >= MOST_FAILURES || self.failures_of_server >= MOST_FAILURES_OF_ONE_SERVER
    }
}

/// Waits until a server answers, and returns the time at which that server was started.
async fn next_answer(endpoint: &Endpoint) -> Result<Timestamp> {
    let mut interval = SHORT_PROBE_INTERVAL;
    loop {
        sleep(interval).await;
        match endpoint.running_server().await {
            Ok(Some(server)) => return Ok(server.started_at),
            Err(error) if error.is(ErrorKind::Unauthenticated) => return Err(error),
            _ if endpoint.home().is_none() => interval = LONG_PROBE_INTERVAL,
            _ => {}
        }
    }
}
