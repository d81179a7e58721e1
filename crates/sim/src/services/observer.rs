//! Checks a service's promises by the fake engine, the balancer and what a client is told. It calls
//! none of the controller's logic.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use ganger_api::{InstanceState, Outcome, Parent};
use ganger_core::{AttemptId, Date, Effect, Origin, Start};
use ganger_services::service::{Action, Call};
use ganger_spec::{JobId, Name};

use super::Check;
use crate::{
    Tally,
    engine::{Engine, Fact, address_of},
    rig::Label,
};

/// What has been seen of the service, its processes and its balancer so far.
#[derive(Default)]
pub struct Observer {
    pub in_place: bool,
    pub is_exclusive: bool,
    pub has_balancer: bool,
    /// The nodes that have been drained. A drain's deadline stops whatever is still there.
    drained: BTreeSet<Name>,
    were_ready: BTreeSet<AttemptId>,
    balancer: BTreeSet<SocketAddr>,
    /// The run of each due time.
    runs: BTreeMap<Date, JobId>,
    /// The service as it was after the commit before.
    last_seen: Option<Parent>,
    latest_acknowledged: u32,
    latest_judged: u32,
    /// The processes that ran when each operation was first seen.
    before: BTreeMap<u32, Vec<AttemptId>>,
}

fn index_of(start: &Start) -> Option<u32> {
    match start.plan.submission.origin? {
        Origin::Instance { index, .. } => Some(index),
        Origin::Run { .. } | Origin::Notification { .. } => None,
    }
}

fn instances_of(parent: Option<&Parent>) -> &[ganger_api::Instance] {
    parent.and_then(|parent| parent.service.as_ref()).map_or(&[], |service| &service.instances)
}

impl Observer {
    pub fn note_drain(&mut self, node: Name) {
        self.drained.insert(node);
    }

    pub fn expect(&mut self, operation: Option<u32>) {
        self.latest_acknowledged = self.latest_acknowledged.max(operation.unwrap_or(0));
    }

    pub fn miss_a_step(&mut self) {
        self.last_seen = None;
    }

    pub fn check_facts(&mut self, engine: &mut Engine) -> Check {
        for fact in std::mem::take(&mut engine.facts) {
            match fact {
                Fact::Ready(attempt) => {
                    self.were_ready.insert(attempt);
                }
                Fact::Began(start, None) => self.check_start(engine, &start)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn check_start(&mut self, engine: &Engine, start: &Start) -> Check {
        if !start.plan.task(start.task).has_probe() {
            self.were_ready.insert(start.attempt);
        }
        let has_same_index = |(id, other): &(AttemptId, &Start)| {
            *id != start.attempt && index_of(other) == index_of(start)
        };
        let may_overlap = index_of(start).is_some() && !self.is_exclusive;
        if !may_overlap && let Some((_, other)) = engine.unexcused().find(has_same_index) {
            return Err(format!("{} began beside {}", Label(start), Label(other)));
        }
        match start.plan.submission.origin {
            Some(Origin::Run { due: Some(due), .. })
                if *self.runs.entry(due).or_insert(start.job) != start.job =>
            {
                Err(format!("{} is a second run for one due time", Label(start)))
            }
            _ => Ok(()),
        }
    }

    pub fn check_effect(&self, engine: &Engine, effect: &Effect, seen: Option<&Parent>) -> Check {
        let Effect::Stop(id, _) = effect else { return Ok(()) };
        let Some((_, start)) = engine.unexcused().find(|(other, _)| other == id) else {
            return Ok(());
        };
        let Some(index) = index_of(start) else { return Ok(()) };
        if self.drained.contains(&start.node) {
            return Ok(());
        }
        if self.balancer.contains(&address_of(*id)) {
            return Err(format!("{} is stopped while the balancer has it", Label(start)));
        }
        // With a balancer, the same is checked of the view, as the stop comes much later.
        let is_wanted = seen.is_some_and(|parent| u64::from(index) < parent.job.replicas.total);
        let was_serving = instances_of(self.last_seen.as_ref())
            .iter()
            .any(|instance| instance.job == start.job && instance.state == InstanceState::Ready);
        let stands_in = |(other, held): (&AttemptId, &crate::engine::Held)| {
            other != id && index_of(&held.start) == Some(index) && self.were_ready.contains(other)
        };
        let may_go = self.in_place || self.is_exclusive || engine.held.iter().any(stands_in);
        if is_wanted && was_serving && !may_go {
            return Err(format!("{} is stopped, and no replacement is ready", Label(start)));
        }
        Ok(())
    }

    pub fn check_call(&mut self, call: &Call) -> Check {
        if call.action == Action::Remove {
            self.balancer.remove(&call.address);
        } else if self.were_ready.iter().any(|id| address_of(*id) == call.address) {
            self.balancer.insert(call.address);
        } else {
            return Err(format!(
                "job {} is added to the balancer, and has not been ready",
                call.job
            ));
        }
        match call.members.iter().find(|member| !self.balancer.contains(member)) {
            Some(stray) => Err(format!("{stray} is said to be a member, and was not added")),
            None => Ok(()),
        }
    }

    pub fn check_balancer_is_empty(&self) -> Check {
        self.balancer.first().map_or(Ok(()), |left| Err(format!("{left} is left in the balancer")))
    }

    pub fn check_view(
        &mut self,
        engine: &Engine,
        seen: Option<Parent>,
        tally: &mut Tally,
    ) -> Check {
        let last = std::mem::replace(&mut self.last_seen, seen.clone());
        let Some(Parent { job, service: Some(service), .. }) = seen else { return Ok(()) };
        let operation = service.operation.as_ref().ok_or("a service has had no deploy")?;
        if operation.number < self.latest_acknowledged {
            return Err(format!("operation {} is forgotten", self.latest_acknowledged));
        }
        let serves = |index| {
            service
                .instances
                .iter()
                .any(|instance| instance.index == index && instance.state == InstanceState::Ready)
        };
        for old in instances_of(last.as_ref()) {
            let is_let_go = old.state == InstanceState::Ready
                && service.instances.iter().any(|instance| {
                    instance.job == old.job && instance.state == InstanceState::Stopping
                })
                && engine
                    .unexcused()
                    .any(|(_, start)| start.job == old.job && !self.drained.contains(&start.node));
            let is_needed =
                u64::from(old.index) < job.replicas.total && !self.in_place && !self.is_exclusive;
            if is_let_go && is_needed && !serves(old.index) {
                return Err(format!(
                    "job {} is let go, and instance {} has no other",
                    old.job, old.index
                ));
            }
        }
        let began = engine.date_skew.date(engine.clock()).timestamp() == operation.started_at;
        let instances = || engine.unexcused().filter(|(_, start)| index_of(start).is_some());
        if began {
            let is_older = |id: &AttemptId| {
                instances_of(last.as_ref())
                    .iter()
                    .any(|instance| instance.job == engine.held[id].start.job)
            };
            self.before
                .entry(operation.number)
                .or_insert_with(|| instances().map(|(id, _)| id).filter(is_older).collect());
        }
        let Some(outcome) = operation.outcome else { return Ok(()) };
        if operation.number <= self.latest_judged {
            return Ok(());
        }
        self.latest_judged = operation.number;
        tally.count(if operation.revision.is_some() { "deploy" } else { "bounce" }, name(outcome));
        let is_whole = operation
            .why
            .message
            .as_deref()
            .is_some_and(|message| !message.contains("of instance"));
        let is_old = |(id, start): &(AttemptId, &Start)| match operation.revision {
            None => {
                is_whole && self.before.get(&operation.number).is_some_and(|all| all.contains(id))
            }
            Some(number) => {
                let copied = service
                    .revisions
                    .iter()
                    .any(|revision| revision.number == number && revision.copy_of.is_some());
                let Some(Origin::Instance { revision, .. }) = start.plan.submission.origin else {
                    return false;
                };
                !copied && revision != number
            }
        };
        if outcome == Outcome::Succeeded
            && let Some((_, old)) = instances().find(is_old)
        {
            return Err(format!(
                "operation {} has succeeded, and {} still runs",
                operation.number,
                Label(old)
            ));
        }
        Ok(())
    }
}

fn name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Overdue => "overdue",
        Outcome::Cancelled => "cancelled",
        Outcome::Superseded => "superseded",
    }
}
