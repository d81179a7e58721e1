//! Adds instances to the service's balancer, and removes them from it before they are stopped.
//!
//! The record says which calls are due, so a call that a crash cuts off is made again. A service
//! makes one call at a time, which keeps them in order.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use ganger_core::Time;
use ganger_spec::{JobId, Span};
use serde::{Deserialize, Serialize};

use super::{Definition, Instance, Service};
use crate::{
    parent::{EventKind, Identity},
    reconciliation::Reconciliation,
};

/// How long a removal is tried before its instance is stopped all the same.
const REMOVAL_TIMEOUT: Span = Span::secs(120);
const MAX_RETRY_DELAY: Span = Span::secs(30);

/// How far an instance is into or out of the balancer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Registration {
    Out,
    Adding(SocketAddr),
    In(SocketAddr),
    Removing {
        address: SocketAddr,
        since: Time,
    },
    /// The instance has been removed, but requests that it was given may still be under way.
    Draining {
        until: Time,
    },
}

/// What a call asks of a balancer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Add,
    Remove,
}

/// A call to a balancer, which the server makes once the step that asked for it is committed.
#[derive(Debug, Clone)]
pub struct Call {
    pub service: Identity,
    pub definition: Arc<Definition>,
    pub action: Action,
    pub job: JobId,
    pub index: u32,
    pub address: SocketAddr,
    /// Every address that the balancer should have afterwards, in order.
    pub members: Vec<SocketAddr>,
}

/// The state of a service's calls to its balancer, which is not stored.
#[derive(Debug, Default)]
pub(super) struct BalancerCalls {
    is_busy: bool,
    /// The instances whose last call failed.
    retries: BTreeMap<JobId, Retry>,
    last_error: Option<String>,
}

#[derive(Debug)]
struct Retry {
    failures: u32,
    due: Time,
}

/// A call that an instance's registration asks for.
struct Pending<'a> {
    instance: &'a Instance,
    action: Action,
    address: SocketAddr,
    retry_at: Option<Time>,
}

impl BalancerCalls {
    /// Says why an instance that is ready does not serve yet.
    pub fn describe(&self, index: u32) -> String {
        let error = self.last_error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        format!("instance {index} is not in the balancer yet{error}")
    }
}

impl Service {
    /// Moves each instance's registration on, stops the retiring instances that are out of the
    /// balancer, and forgets those that have ended.
    pub(super) fn update_registrations(&mut self, cx: &mut Reconciliation) {
        for position in 0..self.record.instances.len() {
            let instance = &self.record.instances[position];
            let registration = self.next_registration(cx, instance);
            if instance.is_retiring && registration == Registration::Out {
                cx.cancel(instance.job);
            }
            self.record.instances[position].registration = registration;
        }
        let is_live = |job| cx.core.job(job).is_some_and(|job| job.record().run.ended.is_none());
        let instances = &mut self.record.instances;
        instances.retain(|instance| {
            !instance.is_retiring
                || instance.registration != Registration::Out
                || is_live(instance.job)
        });
        self.calls.retries.retain(|job, _| instances.iter().any(|instance| instance.job == *job));
    }

    fn next_registration(&self, cx: &mut Reconciliation, instance: &Instance) -> Registration {
        if self.definitions[&instance.revision].balancer.is_none() {
            return Registration::Out;
        }
        let status = self.status(cx.core, cx.now, instance);
        let wanted = if status.is_ready && !instance.is_retiring { status.address() } else { None };
        match instance.registration {
            Registration::Adding(address) | Registration::In(address)
                if wanted != Some(address) =>
            {
                cx.wake_at(cx.now + REMOVAL_TIMEOUT);
                Registration::Removing { address, since: cx.now }
            }
            Registration::Removing { address, since } if cx.is_due(since + REMOVAL_TIMEOUT) => {
                let message = format!(
                    "{address} could not be removed within {REMOVAL_TIMEOUT}, and is given up"
                );
                cx.record_event(EventKind::BalancerFailed, message);
                wanted.map_or(Registration::Out, Registration::Adding)
            }
            Registration::Draining { until } if !status.has_ended && !cx.is_due(until) => {
                instance.registration
            }
            Registration::Out | Registration::Draining { .. } => {
                wanted.map_or(Registration::Out, Registration::Adding)
            }
            registration => registration,
        }
    }

    /// The call to make now. First tries come before retries, and removals before additions.
    pub(super) fn next_call(&mut self, cx: &mut Reconciliation) -> Option<Call> {
        if self.calls.is_busy {
            return None;
        }
        let instances = &self.record.instances;
        let pending = instances.iter().filter_map(|instance| {
            let (action, address) = match instance.registration {
                Registration::Adding(address) => (Action::Add, address),
                Registration::Removing { address, .. } => (Action::Remove, address),
                _ => return None,
            };
            let retry_at = self.calls.retries.get(&instance.job).map(|retry| retry.due);
            Some(Pending { instance, action, address, retry_at })
        });
        let Pending { instance, action, address, retry_at } =
            pending.min_by_key(|call| (call.retry_at, call.action == Action::Add))?;
        if retry_at.is_some_and(|retry_at| !cx.is_due(retry_at)) {
            return None;
        }
        self.calls.is_busy = true;

        let mut members = Vec::new();
        for other in instances {
            if let Registration::In(address) = other.registration {
                members.push(address);
            }
        }
        if action == Action::Add {
            members.push(address);
        }
        members.sort();
        members.dedup();
        Some(Call {
            service: self.record.identity.clone(),
            definition: Arc::clone(&self.definitions[&instance.revision]),
            action,
            job: instance.job,
            index: instance.index,
            address,
            members,
        })
    }

    /// Takes the outcome of a call. A call that the instance's state has since overtaken changes
    /// nothing.
    pub fn balancer_replied(
        &mut self,
        cx: &mut Reconciliation,
        call: &Call,
        outcome: Result<(), String>,
    ) {
        self.calls.is_busy = false;
        let Some(instance) =
            self.record.instances.iter_mut().find(|instance| instance.job == call.job)
        else {
            return;
        };
        let drain =
            call.definition.balancer.as_ref().map_or(Span::ZERO, |balancer| balancer.drain());
        let (verb, next) = match (call.action, instance.registration) {
            (Action::Add, Registration::Adding(address)) if address == call.address => {
                ("added", Registration::In(address))
            }
            (Action::Remove, Registration::Removing { address, .. }) if address == call.address => {
                ("removed", Registration::Draining { until: cx.now + drain })
            }
            _ => return,
        };
        let earlier_failures =
            self.calls.retries.remove(&call.job).map_or(0, |retry| retry.failures);
        self.calls.last_error = outcome.err();
        let Some(error) = &self.calls.last_error else {
            instance.registration = next;
            return;
        };
        let delay = Span::millis(250).times(1 << earlier_failures.min(10)).min(MAX_RETRY_DELAY);
        self.calls
            .retries
            .insert(call.job, Retry { failures: earlier_failures + 1, due: cx.now + delay });
        if earlier_failures == 0 {
            cx.record_event(
                EventKind::BalancerFailed,
                format!("{} was not {verb}, and is tried again: {error}", call.address),
            );
        }
    }
}
