//! Calls to a cluster's JSON gateway, through whichever member answers.
//!
//! A request that gets no answer is sent to the next member, and may yet be carried out by the
//! first. So every request must be safe to repeat, at any later time.
//!
//! The log gets each call's method, member and duration, but never its body or its token.

mod resolver;
mod tls;

use std::{
    fmt,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tracing::{Level, debug, debug_span, enabled, trace};
use ureq::{Agent, unversioned::transport::DefaultConnector};

use self::resolver::Addresses;
use super::{
    config::{EtcdConfig, Login},
    error::EtcdError,
    layout::Layout,
    lock::lock,
    wire::{self, Range, RangeReply, Token, Txn, TxnReply},
};
use crate::StoreError;

/// How long a call is tried: long enough for etcd to replace its own leader, twice over.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a member may be silent before the next is tried. It doubles when all have been, as the
/// request itself may be slow.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(50);
/// A cluster whose members are all unreachable this often is down, and not worth the whole timeout.
const MAX_UNREACHABLE_ROUNDS: u32 = 3;
const MAX_REPLY_BYTES: u64 = 32 << 20;
/// A call that succeeds sooner than this is logged only at trace level, as followers poll all the
/// time.
const SLOW_CALL: Duration = Duration::from_millis(100);

/// The messages by which versions of etcd ask for a new login.
const STALE_TOKEN: [&str; 4] = [
    "invalid auth token",
    "user name is empty",
    "revision of auth store is old",
    "revision in header is old",
];

/// A connection to an etcd cluster, which threads share. It stays with the member that answered
/// last, and logs in again when its token expires.
pub struct Client {
    agent: Agent,
    addresses: Addresses,
    pub config: EtcdConfig,
    pub layout: Layout,
    /// The member to try first.
    preferred: AtomicUsize,
    /// The token of the last login, which is empty if etcd wants none.
    token: Mutex<Option<String>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client").field("config", &self.config).finish_non_exhaustive()
    }
}

/// The deadline of one call, over all its tries, and what became of them.
pub struct Call {
    started: Instant,
    deadline: Instant,
    silence_timeout: Duration,
    /// Whether some try went unanswered, and so may have had an effect whatever the outcome says.
    pub is_in_doubt: bool,
}

impl Call {
    pub fn within(timeout: Duration) -> Self {
        let started = Instant::now();
        Self {
            started,
            deadline: started + timeout.min(CALL_TIMEOUT),
            silence_timeout: SILENCE_TIMEOUT,
            is_in_doubt: false,
        }
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn log_success(&self, member: &str) {
        if !enabled!(Level::DEBUG) {
            return;
        }
        let elapsed = self.started.elapsed();
        if elapsed < SLOW_CALL {
            trace!(%member, ?elapsed, "answered");
        } else {
            debug!(%member, ?elapsed, "answered slowly");
        }
    }
}

impl Default for Call {
    fn default() -> Self {
        Self::within(CALL_TIMEOUT)
    }
}

/// Why one try at one member failed.
enum TryError {
    Silent,
    /// There is no connection, or it broke.
    Unreachable(String),
    /// The member answers, but has no leader or is overloaded.
    Unavailable(String),
    StaleToken(String),
    /// Every other member would answer the same.
    Final(EtcdError),
}

impl Client {
    pub fn new(config: &EtcdConfig) -> Result<Self, StoreError> {
        let mut settings =
            Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        if config.uses_tls {
            settings = settings.tls_config(tls::load(config).map_err(StoreError::Unavailable)?);
        } else if config.ca_file.is_some() || config.client_certificate.is_some() {
            let what = format!("{config} does not use TLS; certificates need etcds://");
            return Err(StoreError::Unavailable(what));
        }
        let addresses = Addresses::default();
        Ok(Self {
            agent: Agent::with_parts(settings.build(), DefaultConnector::new(), addresses.clone()),
            addresses,
            config: config.clone(),
            layout: Layout::under(&config.prefix),
            preferred: AtomicUsize::new(0),
            token: Mutex::new(None),
        })
    }

    pub fn range(&self, range: &Range, call: &mut Call) -> Result<RangeReply, EtcdError> {
        self.call("kv/range", range, call)
    }

    pub fn txn(&self, txn: &Txn, call: &mut Call) -> Result<TxnReply, EtcdError> {
        self.call("kv/txn", txn, call)
    }

    pub fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        request: &impl Serialize,
        call: &mut Call,
    ) -> Result<T, EtcdError> {
        let _span = debug_span!("etcd", %method).entered();
        let body = serde_json::to_vec(request).expect("requests are plain data");
        let members = &self.config.members;
        let mut errors = vec![String::from("not tried in time"); members.len()];
        let mut unreachable_rounds = 0;
        while unreachable_rounds < MAX_UNREACHABLE_ROUNDS && !call.time_left().is_zero() {
            let first = self.preferred.load(Relaxed);
            let mut silent = 0;
            let mut unreachable = 0;
            for index in (first..members.len()).chain(0..first) {
                if call.time_left().is_zero() {
                    break;
                }
                let member = &members[index];
                errors[index] = match self.try_member(member, method, &body, call) {
                    Ok(reply) => {
                        call.log_success(member);
                        return Ok(reply);
                    }
                    Err(TryError::Final(error)) => {
                        debug!(%member, %error, "the call failed");
                        return Err(error);
                    }
                    Err(TryError::Unavailable(why) | TryError::StaleToken(why)) => why,
                    Err(TryError::Silent) => {
                        silent += 1;
                        "no answer in time".into()
                    }
                    Err(TryError::Unreachable(why)) => {
                        unreachable += 1;
                        why
                    }
                };
                let error = &errors[index];
                debug!(%member, elapsed = ?call.started.elapsed(), %error, "cannot serve");
                call.is_in_doubt = true;
                self.addresses.forget(member);
                self.preferred.store((index + 1) % members.len(), Relaxed);
            }
            if unreachable == members.len() {
                unreachable_rounds += 1;
            } else if silent + unreachable == members.len() {
                call.silence_timeout *= 2;
            }
            thread::sleep(PAUSE_BETWEEN_ROUNDS.min(call.time_left()));
        }
        debug!(elapsed = ?call.started.elapsed(), "giving up");
        let errors = members.iter().zip(errors).map(|(member, why)| format!("{member}: {why}"));
        Err(EtcdError::Unreachable(errors.collect::<Vec<_>>().join("; ")))
    }

    /// The Prometheus metrics of the member that last answered. etcd asks for no login there.
    pub fn metrics(&self, timeout: Duration) -> Option<String> {
        let member = &self.config.members[self.preferred.load(Relaxed)];
        let request = self.agent.get(format!("{}://{member}/metrics", self.scheme()));
        let mut response = request.config().timeout_global(Some(timeout)).build().call().ok()?;
        response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string().ok()
    }

    fn scheme(&self) -> &'static str {
        if self.config.uses_tls { "https" } else { "http" }
    }

    fn try_member<T: DeserializeOwned>(
        &self,
        member: &str,
        method: &str,
        body: &[u8],
        call: &Call,
    ) -> Result<T, TryError> {
        let Some(login) = &self.config.login else {
            return self.post(member, method, body, "", call).map_err(|error| match error {
                TryError::StaleToken(_) => {
                    TryError::Final(EtcdError::Refused("it needs a user and a password".into()))
                }
                other => other,
            });
        };
        let known = lock(&self.token).clone();
        match known.map(|token| self.post(member, method, body, &token, call)) {
            None | Some(Err(TryError::StaleToken(_))) => {}
            Some(outcome) => return outcome,
        }
        debug!(%member, "logging in");
        let token = self.log_in(member, login, call)?;
        *lock(&self.token) = Some(token.clone());
        self.post(member, method, body, &token, call)
    }

    fn log_in(&self, member: &str, login: &Login, call: &Call) -> Result<String, TryError> {
        let body = json!({ "name": login.user, "password": login.password }).to_string();
        match self.post(member, "auth/authenticate", body.as_bytes(), "", call) {
            Ok(Token { token }) => Ok(token),
            Err(TryError::Final(EtcdError::Refused(why))) if why.contains("is not enabled") => {
                Ok(String::new())
            }
            Err(error) => Err(error),
        }
    }

    fn post<T: DeserializeOwned>(
        &self,
        member: &str,
        method: &str,
        body: &[u8],
        token: &str,
        call: &Call,
    ) -> Result<T, TryError> {
        let mut request = self.agent.post(format!("{}://{member}/v3/{method}", self.scheme()));
        // A member that is cut off from the others then says so at once.
        request = request.header("Grpc-Metadata-Hasleader", "true");
        if !token.is_empty() {
            request = request.header("Authorization", token);
        }
        let silence_timeout = Some(call.silence_timeout);
        let request = request
            .content_type("application/json")
            .config()
            .timeout_global(Some(call.time_left()))
            .timeout_resolve(silence_timeout)
            .timeout_connect(silence_timeout)
            .timeout_per_write(silence_timeout)
            .timeout_per_read(silence_timeout)
            .build();
        let mut response = request.send(body)?;
        let reply = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
        let status = response.status();
        if status.is_success()
            && let Ok(reply) = serde_json::from_slice(&reply)
        {
            return Ok(reply);
        }
        let message = wire::error_message(&reply);
        Err(match (EtcdError::recognise(&message), status.as_u16()) {
            (Some(error), _) => TryError::Final(error),
            _ if STALE_TOKEN.iter().any(|text| message.contains(text)) => {
                TryError::StaleToken(message)
            }
            (None, 200 | 408 | 429 | 499 | 500..) => TryError::Unavailable(message),
            (None, _) => {
                TryError::Final(EtcdError::Refused(format!("{message} ({member}, {status})")))
            }
        })
    }
}

impl From<ureq::Error> for TryError {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Silent,
            ureq::Error::BodyExceedsLimit(_) => Self::Final(EtcdError::TooLarge),
            other => Self::Unreachable(other.to_string()),
        }
    }
}
