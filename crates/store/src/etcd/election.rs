//! Chooses one writer among the controllers: whoever creates the leader key, under a lease.

use std::{sync::Arc, thread, time::Duration};

use super::{
    client::{Call, Client},
    config::EtcdConfig,
    failure::Failure,
    leadership::{self, Leadership},
    wire::{Bytes, Compare, Found, Int, KeyValue, Lease, Range, Request, Txn},
};
use crate::StoreError;

const POLL: Duration = Duration::from_millis(100);
/// Bounds each call, and so how long a campaign takes to stop.
const CALL_LIMIT: Duration = Duration::from_secs(4);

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
        let leader = holder(&self.client, &mut Call::within(CALL_LIMIT))?;
        Ok(leader.map(|leader| String::from_utf8_lossy(&leader.value.0).into_owned()))
    }

    /// Waits until we lead, or gives `None` once `stop` holds.
    ///
    /// It waits out an outage of etcd, but fails if etcd refuses us or cannot be reached to
    /// begin with, as the settings may be wrong.
    pub fn campaign(&self, stop: impl Fn() -> bool) -> Result<Option<Leadership>, StoreError> {
        let mut has_reached = false;
        while !stop() {
            let outcome = holder(&self.client, &mut Call::within(CALL_LIMIT)).and_then(|leader| {
                has_reached = true;
                if leader.is_some() { Ok(None) } else { self.stand() }
            });
            match outcome {
                Ok(Some(leadership)) => return Ok(Some(leadership)),
                Ok(None) => {}
                Err(Failure::Unreachable(_)) if has_reached => {}
                // We were held up for longer than the lease.
                Err(Failure::Refused(why)) if why.contains("lease not found") => {}
                Err(failure) => return Err(failure.into()),
            }
            thread::sleep(POLL);
        }
        Ok(None)
    }

    fn stand(&self) -> Result<Option<Leadership>, Failure> {
        let seconds = self.client.config.lease_ttl.as_secs_f64().ceil().max(1.0);
        let wish = Lease { id: Int(0), ttl: Int(seconds as i64) };
        let asked_at = leadership::now();
        let lease: Lease = self.client.call("lease/grant", &wish, &mut Call::within(CALL_LIMIT))?;
        let outcome = self.claim(lease.id).and_then(|term| {
            let begin = |term| Leadership::begin(Arc::clone(&self.client), lease, term, asked_at);
            term.map(begin).transpose()
        });
        if !matches!(outcome, Ok(Some(_))) {
            // This also undoes a claim that went unanswered.
            leadership::revoke(&self.client, lease.id);
        }
        outcome
    }

    /// Gives our term, if the key is ours.
    fn claim(&self, lease: Int) -> Result<Option<Int>, Failure> {
        let key = &self.client.layout.leader;
        let value = Bytes(self.identity.clone().into_bytes());
        let txn = Txn {
            compare: vec![Compare::absent(key)],
            success: vec![Request::Put { key: Bytes(key.clone()), value, lease }],
            failure: vec![Request::get(key)],
        };
        let reply = self.client.txn(&txn, &mut Call::within(CALL_LIMIT))?;
        if reply.succeeded {
            return Ok(Some(reply.header.revision));
        }
        // We may have lost to an earlier try of our own.
        let leader = reply.found();
        Ok(leader.filter(|leader| leader.lease == lease).map(|leader| leader.create_revision))
    }
}

pub fn holder(client: &Client, call: &mut Call) -> Result<Option<KeyValue>, Failure> {
    client.range(&Range::key(client.layout.leader.clone()), call).map(Found::first)
}
