//! Chooses one writer among the servers: whichever creates the leader key, under a lease.

use std::{sync::Arc, thread, time::Duration};

use tracing::{debug, debug_span};

use super::{
    client::{Call, Client},
    config::EtcdConfig,
    error::EtcdError,
    leadership::{self, Leadership, leader_key},
    wire::{Bytes, Compare, Int, Lease, Request, Txn},
};
use crate::StoreError;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The longest that a call may take, and so that a campaign takes to stop.
const CALL_TIMEOUT: Duration = Duration::from_secs(4);

/// One server's part in the election of a store's writer.
///
/// There is at most one leader at a time. The others poll the leader key, and try to create it when
/// its lease has ended.
#[derive(Debug, Clone)]
pub struct Election {
    client: Arc<Client>,
    identity: String,
}

impl Election {
    /// `identity` is what [`Self::leader`] tells others while we lead. It need not be unique.
    pub fn new(config: &EtcdConfig, identity: impl Into<String>) -> Result<Self, StoreError> {
        Ok(Self { client: Arc::new(Client::new(config)?), identity: identity.into() })
    }

    /// The present leader's identity.
    pub fn leader(&self) -> Result<Option<String>, StoreError> {
        let leader = leader_key(&self.client, &mut Call::within(CALL_TIMEOUT))?;
        Ok(leader.map(|leader| String::from_utf8_lossy(&leader.value.0).into_owned()))
    }

    /// Waits until we lead, or gives `None` once `stop` holds.
    ///
    /// It waits out an outage of etcd, but fails if etcd refuses us or cannot be reached to
    /// begin with, as the settings may be wrong.
    pub fn campaign(&self, stop: impl Fn() -> bool) -> Result<Option<Leadership>, StoreError> {
        let _span = debug_span!("election").entered();
        let mut has_reached = false;
        let mut followed_term = None;
        while !stop() {
            let outcome =
                leader_key(&self.client, &mut Call::within(CALL_TIMEOUT)).and_then(|leader| {
                    has_reached = true;
                    let Some(leader) = leader else { return self.try_to_lead() };
                    let term = leader.create_revision.0;
                    if followed_term.replace(term) != Some(term) {
                        debug!(term, "another server leads; waiting for its lease to end");
                    }
                    Ok(None)
                });
            match outcome {
                Ok(Some(leadership)) => return Ok(Some(leadership)),
                Ok(None) => {}
                Err(EtcdError::Unreachable(_)) if has_reached => debug!("waiting for etcd"),

                Err(EtcdError::Refused(why)) if why.contains("lease not found") => {
                    debug!("our lease ran out before we could claim the leader key");
                }
                Err(error) => return Err(error.into()),
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(None)
    }

    fn try_to_lead(&self) -> Result<Option<Leadership>, EtcdError> {
        debug!("there is no leader; claiming the leader key");
        let seconds = self.client.config.lease_ttl.as_secs_f64().ceil().max(1.0);
        let request = Lease { id: Int(0), ttl: Int(seconds as i64) };
        let asked_at = leadership::now();
        let lease: Lease =
            self.client.call("lease/grant", &request, &mut Call::within(CALL_TIMEOUT))?;
        let outcome = match self.claim(lease.id) {
            Ok(Some(term)) => {
                debug!(term = term.0, lease_seconds = lease.ttl.0, "won");
                Leadership::begin(Arc::clone(&self.client), lease, term, asked_at).map(Some)
            }
            Ok(None) => {
                debug!("another server claimed the key first");
                Ok(None)
            }
            Err(error) => Err(error),
        };
        if !matches!(outcome, Ok(Some(_))) {
            // This also undoes a claim that went unanswered.
            leadership::revoke(&self.client, lease.id);
        }
        outcome
    }

    /// Tries to create the leader key. Returns our term if the key is ours.
    fn claim(&self, lease: Int) -> Result<Option<Int>, EtcdError> {
        let key = &self.client.layout.leader;
        let value = Bytes(self.identity.clone().into_bytes());
        let txn = Txn {
            compare: vec![Compare::absent(key)],
            success: vec![Request::Put { key: Bytes(key.clone()), value, lease }],
            failure: vec![Request::get(key)],
        };
        let reply = self.client.txn(&txn, &mut Call::within(CALL_TIMEOUT))?;
        if reply.succeeded {
            return Ok(Some(reply.header.revision));
        }
        // We may have lost to an earlier try of our own.
        let leader = reply.found();
        Ok(leader.filter(|leader| leader.lease == lease).map(|leader| leader.create_revision))
    }
}
