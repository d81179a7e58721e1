//! Why a ticket waits, and for how long. It is worked out when someone asks.

use std::collections::BTreeSet;

use ganger_spec::{JobId, Span};

use super::{
    Scheduler,
    agenda::Waiter,
    demand::Waiting,
    ids::Tenant,
    layout::Trial,
    request::{Placer, Request},
    wait_queue::Urgency,
};
use crate::{Amounts, Cause, Dimension, Time};

const HOLDERS_NAMED: usize = 5;

/// Where a waiting job is in its queue, and when it may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct QueuePosition {
    /// The job's place in its queue, counted from 1.
    pub place: usize,
    /// A rough guess, if enough is known of the work that runs and waits ahead of it.
    pub start: Option<Time>,
}

impl Scheduler {
    /// Why a ticket has not been served. `unfit` puts in words why it never could be, if that is so.
    pub fn why(&self, waiting: &Waiting, unfit: impl FnOnce() -> Option<Cause>) -> Cause {
        let Waiting { ticket, request, .. } = waiting;
        let cluster = &self.cluster;
        let tenant = self.accounts[&ticket.job].tenant;
        if ticket.urgency != Urgency::CleanUp
            && let Some(cause) = self.why_queue(tenant, request)
        {
            return cause;
        }
        let free = Trial::new(cluster, &cluster.free);
        if request.placer == Placer::External || free.clone().lay_out(request).is_some() {
            let contends = |other: &Request| {
                other.total.iter().any(|(dimension, _)| request.total.get(dimension) > 0)
            };
            // A job that waits under a ceiling holds back only those under the same.
            let binds = |other: &Waiter| {
                let charge = other.request.charge();
                let under = self.queues.ceiling(other.tenant.queue, &charge);
                let is_at_own = self.queues.user_ceiling(other.tenant, &charge).is_some();
                (other.tenant.user == tenant.user || !is_at_own)
                    && under.is_none_or(|(under, _)| self.queues.is_within(tenant.queue, under.id))
            };
            let ahead =
                self.agenda.blocked.iter().find(|other| {
                    other.ticket != *ticket && contends(&other.request) && binds(other)
                });
            return Cause::AwaitsTurn(ahead.map(|other| other.ticket.job));
        }
        if Trial::new(cluster, &cluster.attainable).lay_out(request).is_none() {
            if request.portions.iter().all(|portion| portion.siblings.is_empty())
                && let Some(unfit) = unfit()
            {
                return unfit;
            }
            if cluster.attainable.len() < cluster.capacity.len().max(1) {
                return self.awaits_node();
            }
        }
        match free.shortages(request).into_iter().next() {
            Some(shortage) => {
                let used_outside = if shortage.dimension == Dimension::Gpu {
                    cluster
                        .nodes
                        .values()
                        .filter_map(|node| Some(node.info.as_ref()?.busy_gpus.len()))
                        .sum()
                } else {
                    0
                };
                Cause::AwaitsRoom {
                    holders: self.holders_of(&shortage.dimension),
                    shortage,
                    used_outside,
                }
            }
            None => Cause::AwaitsPlacement,
        }
    }

    /// The reason for a wait that only a node which takes no work could end.
    pub fn awaits_node(&self) -> Cause {
        let closed = self
            .cluster
            .nodes
            .iter()
            .filter(|(_, node)| !node.takes_work())
            .min_by_key(|(name, _)| *name);
        Cause::AwaitsNode(
            closed.map(|(name, node)| (name.clone(), node.state().as_str().to_owned())),
        )
    }

    fn why_queue(&self, tenant: Tenant, request: &Request) -> Option<Cause> {
        if let Some((queue, shortage)) = self.queues.ceiling_for_good(tenant.queue, &request.total)
        {
            return Some(Cause::OverCeiling { queue: queue.spec.name.clone(), shortage });
        }
        if let Some(paused) = self.queues.paused(tenant.queue) {
            return Some(Cause::QueuePaused(paused.spec.name.clone()));
        }
        if let Some((queue, shortage)) = self.queues.user_ceiling(tenant, &request.charge()) {
            return Some(Cause::AwaitsUserCeiling { queue: queue.spec.name.clone(), shortage });
        }
        let (queue, shortage) = self.queues.ceiling(tenant.queue, &request.charge())?;
        Some(Cause::AwaitsCeiling { queue: queue.spec.name.clone(), shortage })
    }

    /// Where a job's first ticket is in its queue; `None` if a ceiling bars it for good.
    pub fn position(&self, first: &Waiting, now: Time) -> Option<QueuePosition> {
        let Waiting { ticket, request, .. } = first;
        let tenant = self.accounts[&ticket.job].tenant;
        if self.queues.ceiling_for_good(tenant.queue, &request.total).is_some() {
            return None;
        }
        let wait_queue = &self.queues[tenant.queue].wait_queue;
        let ahead = wait_queue.before(*ticket);
        let start = || {
            if ahead.has_unknown_work || self.why_queue(tenant, request).is_some() {
                return None;
            }
            let room_at = self.reserve(request, now)?.start?;
            // The jobs ahead go first. Their expected work counts as if it filled the cluster
            // evenly.
            let micros = wait_queue.work_before(*ticket) / u128::from(Amounts::WHOLE);
            Some(room_at + Span::micros(micros.min(Span::MAX.as_micros().into()) as u64))
        };
        Some(QueuePosition { place: ahead.jobs + 1, start: start() })
    }

    /// A few of the jobs that have some of the resource.
    fn holders_of(&self, dimension: &Dimension) -> Vec<JobId> {
        let leases = self.leases.values().filter(|lease| lease.amounts.get(dimension) > 0);
        let keeps_some = |job: &JobId| {
            let held = self.accounts[job].held.as_ref();
            held.is_some_and(|held| held.room.total().get(dimension) > 0)
        };
        let mut holders = BTreeSet::new();
        for job in
            leases.map(|lease| lease.job).chain(self.holders.iter().copied().filter(keeps_some))
        {
            holders.insert(job);
            if holders.len() == HOLDERS_NAMED {
                break;
            }
        }
        holders.into_iter().collect()
    }
}
