//! Calls to a cluster, through whichever member answers.
//!
//! A request that gets no answer is sent to the next member, and may yet be carried out by the
//! first. So every request must be safe to repeat, at any later time.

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
use ureq::{Agent, unversioned::transport::DefaultConnector};

use super::{
    config::{EtcdConfig, Login},
    failure::Failure,
    layout::Layout,
    lock,
    resolver::Addresses,
    tls,
    wire::{self, Found, Range, Token, Txn, TxnReply},
};
use crate::StoreError;

/// Long enough for etcd to replace its own leader, twice over.
const DEADLINE: Duration = Duration::from_secs(10);
/// How long a member may be silent. It doubles when all have been, as the request may be slow.
const PATIENCE: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(50);
/// A cluster whose members all turn us away this often is down, and not worth the whole deadline.
const ROUNDS_TURNED_AWAY: u32 = 3;
const MAX_REPLY_BYTES: u64 = 32 << 20;

const STALE_TOKEN: [&str; 4] = [
    "invalid auth token",
    "user name is empty",
    "revision of auth store is old",
    "revision in header is old",
];

pub struct Client {
    agent: Agent,
    addresses: Addresses,
    pub config: EtcdConfig,
    pub layout: Layout,
    /// The member to try first.
    preferred: AtomicUsize,
    /// Empty if etcd wants none.
    token: Mutex<Option<String>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client").field("config", &self.config).finish_non_exhaustive()
    }
}

/// The terms of one call, and what became of it.
pub struct Call {
    deadline: Instant,
    patience: Duration,
    /// Some try went unanswered, so that it may have had an effect, whatever the outcome says.
    pub is_in_doubt: bool,
}

impl Call {
    pub fn within(limit: Duration) -> Self {
        Self {
            deadline: Instant::now() + limit.min(DEADLINE),
            patience: PATIENCE,
            is_in_doubt: false,
        }
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

impl Default for Call {
    fn default() -> Self {
        Self::within(DEADLINE)
    }
}

/// Why one try at one member failed.
enum Miss {
    Silent,
    /// No connection, or a broken one.
    TurnedAway(String),
    /// It answers, but has no leader or is overloaded.
    Unable(String),
    StaleToken(String),
    Final(Failure),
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

    pub fn range(&self, range: &Range, call: &mut Call) -> Result<Found, Failure> {
        self.call("kv/range", range, call)
    }

    pub fn txn(&self, txn: &Txn, call: &mut Call) -> Result<TxnReply, Failure> {
        self.call("kv/txn", txn, call)
    }

    pub fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        request: &impl Serialize,
        call: &mut Call,
    ) -> Result<T, Failure> {
        let body = serde_json::to_vec(request).expect("requests are plain data");
        let members = &self.config.members;
        let mut complaints = vec![String::from("not tried in time"); members.len()];
        let mut rounds_turned_away = 0;
        while rounds_turned_away < ROUNDS_TURNED_AWAY && !call.time_left().is_zero() {
            let (first, mut silent, mut turned_away) = (self.preferred.load(Relaxed), 0, 0);
            for index in (first..members.len()).chain(0..first) {
                if call.time_left().is_zero() {
                    break;
                }
                complaints[index] = match self.try_member(&members[index], method, &body, call) {
                    Ok(reply) => return Ok(reply),
                    Err(Miss::Final(failure)) => return Err(failure),
                    Err(Miss::Unable(why) | Miss::StaleToken(why)) => why,
                    Err(Miss::Silent) => {
                        silent += 1;
                        "no answer in time".into()
                    }
                    Err(Miss::TurnedAway(why)) => {
                        turned_away += 1;
                        why
                    }
                };
                call.is_in_doubt = true;
                self.addresses.forget(&members[index]);
                self.preferred.store((index + 1) % members.len(), Relaxed);
            }
            if turned_away == members.len() {
                rounds_turned_away += 1;
            } else if silent + turned_away == members.len() {
                call.patience *= 2;
            }
            thread::sleep(PAUSE_BETWEEN_ROUNDS.min(call.time_left()));
        }
        let complaints = members.iter().zip(complaints).map(|(who, why)| format!("{who}: {why}"));
        Err(Failure::Unreachable(complaints.collect::<Vec<_>>().join("; ")))
    }

    /// The Prometheus metrics of the member that last answered. etcd asks for no login there.
    pub fn metrics(&self, limit: Duration) -> Option<String> {
        let member = &self.config.members[self.preferred.load(Relaxed)];
        let request = self.agent.get(format!("{}://{member}/metrics", self.scheme()));
        let mut response = request.config().timeout_global(Some(limit)).build().call().ok()?;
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
    ) -> Result<T, Miss> {
        let Some(login) = &self.config.login else {
            return self.post(member, method, body, "", call).map_err(|miss| match miss {
                Miss::StaleToken(_) => {
                    Miss::Final(Failure::Refused("it needs a user and a password".into()))
                }
                other => other,
            });
        };
        let known = lock(&self.token).clone();
        match known.map(|token| self.post(member, method, body, &token, call)) {
            None | Some(Err(Miss::StaleToken(_))) => {}
            Some(outcome) => return outcome,
        }
        let token = self.log_in(member, login, call)?;
        *lock(&self.token) = Some(token.clone());
        self.post(member, method, body, &token, call)
    }

    fn log_in(&self, member: &str, login: &Login, call: &Call) -> Result<String, Miss> {
        let body = json!({ "name": login.user, "password": login.password }).to_string();
        match self.post(member, "auth/authenticate", body.as_bytes(), "", call) {
            Ok(Token { token }) => Ok(token),
            Err(Miss::Final(Failure::Refused(why))) if why.contains("is not enabled") => {
                Ok(String::new())
            }
            Err(miss) => Err(miss),
        }
    }

    fn post<T: DeserializeOwned>(
        &self,
        member: &str,
        method: &str,
        body: &[u8],
        token: &str,
        call: &Call,
    ) -> Result<T, Miss> {
        let mut request = self.agent.post(format!("{}://{member}/v3/{method}", self.scheme()));
        // A member that is cut off from the others then says so at once.
        request = request.header("Grpc-Metadata-Hasleader", "true");
        if !token.is_empty() {
            request = request.header("Authorization", token);
        }
        let patience = Some(call.patience);
        let request = request
            .content_type("application/json")
            .config()
            .timeout_global(Some(call.time_left()))
            .timeout_resolve(patience)
            .timeout_connect(patience)
            .timeout_per_write(patience)
            .timeout_per_read(patience)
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
        Err(match (Failure::recognise(&message), status.as_u16()) {
            (Some(failure), _) => Miss::Final(failure),
            _ if STALE_TOKEN.iter().any(|text| message.contains(text)) => Miss::StaleToken(message),
            (None, 200 | 408 | 429 | 499 | 500..) => Miss::Unable(message),
            (None, _) => Miss::Final(Failure::Refused(format!("{message} ({member}, {status})"))),
        })
    }
}

impl From<ureq::Error> for Miss {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Timeout(_) => Self::Silent,
            ureq::Error::BodyExceedsLimit(_) => Self::Final(Failure::TooLarge),
            other => Self::TurnedAway(other.to_string()),
        }
    }
}
