//! Telling a balancer of instances, and stopping those that it no longer has.
//!
//! What is to be told is in the record, so a call that a crash cuts off is made again. A service
//! makes one call at a time, which keeps them in order.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use ganger_core::Time;
use ganger_spec::{JobId, Span};
use serde::{Deserialize, Serialize};

use super::{Definition, Instance, Service};
use crate::{Identity, Kind, Reconciliation};

/// How long a removal is tried before its instance is stopped all the same.
const REMOVAL_PATIENCE: Span = Span::secs(120);
const LONGEST_PAUSE: Span = Span::secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    Out,
    Adding(SocketAddr),
    In(SocketAddr),
    Removing {
        address: SocketAddr,
        since: Time,
    },
    /// Requests that it has been given may still be under way.
    Draining {
        until: Time,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Add,
    Remove,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub service: Identity,
    pub definition: Arc<Definition>,
    pub action: Action,
    pub job: JobId,
    pub index: u32,
    pub address: SocketAddr,
    /// All that the balancer should have afterwards, in order.
    pub members: Vec<SocketAddr>,
}

/// The calls under way. It is not stored.
#[derive(Debug, Default)]
pub(super) struct Line {
    is_busy: bool,
    /// By instance: the failures in a row, and when to try again.
    setbacks: BTreeMap<JobId, (u32, Time)>,
    last_error: Option<String>,
}

impl Line {
    pub fn describe(&self, index: u32) -> String {
        let error = self.last_error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        format!("instance {index} is not in the balancer yet{error}")
    }
}

impl Service {
    /// Moves each instance's listing on, stops those that may be, and forgets those that are gone.
    pub(super) fn follow_listings(&mut self, pass: &mut Reconciliation) {
        for at in 0..self.record.instances.len() {
            let instance = &self.record.instances[at];
            let listing = self.next_listing(pass, instance);
            if instance.is_retiring && listing == Listing::Out {
                pass.cancel(instance.job);
            }
            self.record.instances[at].listing = listing;
        }
        let is_live = |job| pass.core.job(job).is_some_and(|job| job.record().run.ended.is_none());
        let instances = &mut self.record.instances;
        instances.retain(|it| !it.is_retiring || it.listing != Listing::Out || is_live(it.job));
        self.line.setbacks.retain(|job, _| instances.iter().any(|it| it.job == *job));
    }

    fn next_listing(&self, pass: &mut Reconciliation, instance: &Instance) -> Listing {
        if self.definitions[&instance.revision].balancer.is_none() {
            return Listing::Out;
        }
        let condition = self.condition(pass.core, pass.now, instance);
        let wanted = condition.address().filter(|_| condition.is_sound && !instance.is_retiring);
        match instance.listing {
            Listing::Adding(address) | Listing::In(address) if wanted != Some(address) => {
                pass.has_come(pass.now + REMOVAL_PATIENCE);
                Listing::Removing { address, since: pass.now }
            }
            Listing::Removing { address, since } if pass.has_come(since + REMOVAL_PATIENCE) => {
                let message = format!(
                    "{address} could not be removed within {REMOVAL_PATIENCE}, and is given up"
                );
                pass.note(Kind::BalancerFailed, message);
                wanted.map_or(Listing::Out, Listing::Adding)
            }
            Listing::Draining { until } if !condition.has_ended && !pass.has_come(until) => {
                instance.listing
            }
            Listing::Out | Listing::Draining { .. } => wanted.map_or(Listing::Out, Listing::Adding),
            listing => listing,
        }
    }

    pub(super) fn next_call(&mut self, pass: &mut Reconciliation) -> Option<Call> {
        let (instances, line) = (&self.record.instances, &mut self.line);
        let pending = instances.iter().filter(|_| !line.is_busy).filter_map(|instance| {
            let (action, address) = match instance.listing {
                Listing::Adding(address) => (Action::Add, address),
                Listing::Removing { address, .. } => (Action::Remove, address),
                _ => return None,
            };
            let due = line.setbacks.get(&instance.job).map(|(_, due)| *due);
            Some(((due, action == Action::Add), instance, action, address))
        });
        let ((due, _), instance, action, address) = pending.min_by_key(|(urgency, ..)| *urgency)?;
        if due.is_some_and(|due| !pass.has_come(due)) {
            return None;
        }
        line.is_busy = true;
        let definition = Arc::clone(&self.definitions[&instance.revision]);

        let listed = instances.iter().filter_map(|it| match it.listing {
            Listing::In(address) => Some(address),
            _ => None,
        });
        let mut members: Vec<_> =
            listed.chain((action == Action::Add).then_some(address)).collect();
        members.sort();
        members.dedup();
        let (service, job, index) = (self.record.identity.clone(), instance.job, instance.index);
        Some(Call { service, definition, action, job, index, address, members })
    }

    /// How a call went. One that is no longer of any account changes nothing.
    pub fn hear_balancer(
        &mut self,
        pass: &mut Reconciliation,
        call: &Call,
        outcome: Result<(), String>,
    ) {
        self.line.is_busy = false;
        let Some(instance) = self.record.instances.iter_mut().find(|it| it.job == call.job) else {
            return;
        };
        let drain = call.definition.balancer.as_ref().map_or(Span::ZERO, |it| it.drain());
        let (verb, next) = match (call.action, instance.listing) {
            (Action::Add, Listing::Adding(address)) if address == call.address => {
                ("added", Listing::In(address))
            }
            (Action::Remove, Listing::Removing { address, .. }) if address == call.address => {
                ("removed", Listing::Draining { until: pass.now + drain })
            }
            _ => return,
        };
        let earlier = self.line.setbacks.remove(&call.job).map_or(0, |(failures, _)| failures);
        self.line.last_error = outcome.err();
        let Some(error) = &self.line.last_error else { return instance.listing = next };
        let pause = Span::millis(250).times(1 << earlier.min(10)).min(LONGEST_PAUSE);
        self.line.setbacks.insert(call.job, (earlier + 1, pass.now + pause));
        if earlier == 0 {
            pass.note(
                Kind::BalancerFailed,
                format!("{} was not {verb}, and is tried again: {error}", call.address),
            );
        }
    }
}
