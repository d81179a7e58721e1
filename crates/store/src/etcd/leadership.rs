//! One term as leader, and the thread that keeps its lease alive.

use std::{
    fmt,
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};
use tracing::{debug, debug_span};

use super::{
    client::{Call, Client},
    error::EtcdError,
    lock::lock,
    wire::{Int, KeyValue, Lease, Range, RangeReply, Streamed},
};
use crate::StoreError;

const RENEWALS_PER_TTL: u32 = 10;
/// How long to try to revoke a lease: enough to get past one silent member. A lease that cannot be
/// revoked runs out.
const REVOKE_TIMEOUT: Duration = Duration::from_secs(2);

/// One term as leader, which lasts while a thread of its own renews the lease.
///
/// Dropping this resigns. A term that is lost stays lost: campaign again, and open the store again.
pub struct Leadership(Arc<Term>);

struct Term {
    client: Arc<Client>,
    lease: Int,
    ttl: Duration,
    /// The revision at which the leader key was created.
    number: Int,
    state: Mutex<State>,
    ended: Condvar,
}

enum State {
    Held { until: Duration, on_loss: Vec<Box<dyn FnOnce() + Send>> },
    Ended,
}

/// The time since boot. Unlike `Instant`, it goes on while the machine is suspended, as etcd's
/// clock does.
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Boottime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// When we must assume that a lease has run out. etcd starts to count only after we have asked, and
/// the margin allows for clocks of unequal speed.
fn expiry(asked_at: Duration, ttl: Duration) -> Duration {
    asked_at + ttl / 10 * 9
}

/// Reads the leader key, if there is a leader.
pub fn leader_key(client: &Client, call: &mut Call) -> Result<Option<KeyValue>, EtcdError> {
    client.range(&Range::key(client.layout.leader.clone()), call).map(RangeReply::first)
}

pub fn revoke(client: &Client, id: Int) {
    let lease = Lease { id, ..Lease::default() };
    let mut call = Call::within(REVOKE_TIMEOUT);
    let _ = client.call::<serde::de::IgnoredAny>("lease/revoke", &lease, &mut call);
}

impl Leadership {
    pub(super) fn begin(
        client: Arc<Client>,
        lease: Lease,
        number: Int,
        asked_at: Duration,
    ) -> Result<Self, EtcdError> {
        let ttl = Duration::from_secs(lease.ttl.0.max(0) as u64);
        let state = Mutex::new(State::Held { until: expiry(asked_at, ttl), on_loss: Vec::new() });
        let ended = Condvar::new();
        let term = Arc::new(Term { client, lease: lease.id, ttl, number, state, ended });
        let shared = Arc::clone(&term);
        thread::Builder::new()
            .name("etcd-lease".into())
            .spawn(move || shared.keep_alive())
            .map_err(|error| {
                StoreError::Unavailable(format!("cannot start a thread for the lease: {error}"))
            })?;
        Ok(Self(term))
    }

    pub(super) fn term(&self) -> Int {
        self.0.number
    }

    /// Whether the term lasts. This asks only the local clock, and turns false before etcd lets the
    /// lease run out.
    pub fn is_held(&self) -> bool {
        self.0.time_left().is_some()
    }

    /// Calls `callback` on another thread when the term is lost, or on this one if it has been.
    /// Resigning calls nothing.
    pub fn on_loss(&self, callback: impl FnOnce() + Send + 'static) {
        if let State::Held { on_loss, .. } = &mut *lock(&self.0.state) {
            return on_loss.push(Box::new(callback));
        }
        callback();
    }
}

impl Drop for Leadership {
    fn drop(&mut self) {
        debug!(term = self.0.number.0, "resigning");
        self.0.end();
        revoke(&self.0.client, self.0.lease);
    }
}

impl fmt::Debug for Leadership {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = f.debug_struct("Leadership");
        fields.field("term", &self.0.number.0).field("is_held", &self.is_held()).finish()
    }
}

impl Term {
    fn time_left(&self) -> Option<Duration> {
        match &*lock(&self.state) {
            State::Held { until, .. } => until.checked_sub(now()),
            State::Ended => None,
        }
    }

    fn end(&self) -> State {
        let before = std::mem::replace(&mut *lock(&self.state), State::Ended);
        self.ended.notify_all();
        before
    }

    /// Renews the lease until the term ends, and reports a loss.
    fn keep_alive(&self) {
        let _span = debug_span!("lease", term = self.number.0).entered();
        while let Some(time_left) = self.time_left() {
            let asked_at = now();
            match self.renew(time_left) {
                Ok(true) => {
                    debug!(elapsed = ?now().saturating_sub(asked_at), "renewed");
                    self.extend(expiry(asked_at, self.ttl));
                }
                Ok(false) => {
                    debug!("etcd no longer has our lease or our leader key");
                    break;
                }
                Err(error) => {
                    debug!(%error, time_left = ?self.time_left().unwrap_or_default(), "not renewed")
                }
            }
            let pause = (asked_at + self.ttl / RENEWALS_PER_TTL).saturating_sub(now());
            let is_held = |state: &mut State| matches!(state, State::Held { .. });
            let waited = self.ended.wait_timeout_while(lock(&self.state), pause, is_held);
            drop(waited.unwrap_or_else(PoisonError::into_inner));
        }
        if let State::Held { on_loss, .. } = self.end() {
            debug!("the term is lost");
            for callback in on_loss {
                callback();
            }
            revoke(&self.client, self.lease);
        }
    }

    /// Renews the lease, and returns whether we still lead.
    fn renew(&self, time_left: Duration) -> Result<bool, EtcdError> {
        let lease = Lease { id: self.lease, ..Lease::default() };
        let mut call = Call::within(time_left);
        let renewed: Streamed<Lease> = self.client.call("lease/keepalive", &lease, &mut call)?;
        // A renewal needs no quorum, and says nothing of a key that was deleted by hand.
        let leader = leader_key(&self.client, &mut call)?;
        Ok(renewed.result.ttl.0 > 0 && leader.is_some_and(|key| key.create_revision == self.number))
    }

    fn extend(&self, to: Duration) {
        if let State::Held { until, .. } = &mut *lock(&self.state)
            && now() < *until
        {
            *until = to;
        }
    }
}
