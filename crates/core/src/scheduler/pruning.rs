//! Tells which waiters a pass need not look at, a whole stretch of them at a time.
//!
//! Looking at a waiter can start it, reserve or evict for it, or note that it contends for room.
//! Soon into a pass over a long queue, none of that can happen to most of them. The tests here hold
//! for every request between two bounds, and err only towards looking. They hold until the pass
//! next decides or reserves something.

use std::sync::Arc;

use super::{
    Scheduler,
    demand::Length,
    ids::Tenant,
    layout::Trial,
    pass::{BACKFILL_DEPTH, Progress, WAITERS_HELPED},
    request::{Placer, Request},
    summary_tree::Summarize,
    wait_queue::{Ticket, Urgency},
};
use crate::Amounts;

/// The first waiter of a class.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Head {
    pub request: Arc<Request>,
    shortest: Length,
    is_urgent: bool,
}

impl Head {
    pub fn new(ticket: Ticket, request: &Arc<Request>, shortest: Length) -> Self {
        let is_urgent = ticket.urgency != Urgency::Ordinary;
        Self { request: Arc::clone(request), shortest, is_urgent }
    }
}

/// What is true of each of several heads.
#[derive(Debug, Clone)]
pub(super) struct Bounds {
    /// Each requests between these amounts in all.
    least: Amounts,
    most: Amounts,
    /// Each needs this much on one node.
    least_on_a_node: Amounts,
    shortest: Length,
    /// One of them is urgent, has room already, or needs no node, so the tests do not hold for it.
    has_exception: bool,
}

impl Summarize for Head {
    type Summary = Bounds;

    fn summary(&self) -> Bounds {
        let Request { total, portions, credit, prepaid, placer, .. } = &*self.request;
        let replica = portions.iter().find(|portion| portion.count > 0);
        Bounds {
            least: total.clone(),
            most: total.clone(),
            least_on_a_node: replica.map(|portion| portion.each.clone()).unwrap_or_default(),
            shortest: self.shortest,
            has_exception: self.is_urgent
                || !credit.0.is_empty()
                || !prepaid.is_empty()
                || *placer == Placer::External,
        }
    }

    fn merge(bounds: &mut Bounds, other: &Bounds) {
        bounds.least.lower_to(&other.least);
        bounds.most.raise_to(&other.most);
        bounds.least_on_a_node.lower_to(&other.least_on_a_node);
        bounds.shortest = bounds.shortest.shorter(other.shortest);
        bounds.has_exception |= other.has_exception;
    }
}

impl Scheduler {
    /// Whether looking at one of these heads might change anything.
    pub(super) fn may_matter(&self, pass: &Progress, tenant: Tenant, heads: &Bounds) -> bool {
        let queue = tenant.queue;
        if heads.has_exception {
            return true;
        }
        if self.queues.bars(queue, &heads.least) {
            return false;
        }
        let attainable = Trial::new(&self.cluster, &self.cluster.attainable);
        let may_ever_fit = attainable.has_room_for(&heads.least_on_a_node);
        if !may_ever_fit && pass.reservations.is_empty() && pass.kept.is_empty() {
            return false;
        }
        if !self.agenda.has_enough_contenders() {
            return true;
        }
        if pass.is_kept(&self.queues, tenant, &heads.least) {
            return false;
        }
        let may_evict = pass.helped < WAITERS_HELPED
            && !pass.has_evicted_for.contains(&queue)
            && self.queues.allow_eviction();
        if may_evict {
            return true;
        }
        let may_meet_ceiling = self.queues.ceiling(queue, &heads.most).is_some()
            || self.queues.user_ceiling(tenant, &heads.most).is_some();
        may_ever_fit
            && (may_meet_ceiling
                || self.may_be_reserved_for(pass, heads)
                || self.may_start(pass, heads))
    }

    /// Whether one of the heads might lack only what no earlier waiter lacks.
    fn may_be_reserved_for(&self, pass: &Progress, heads: &Bounds) -> bool {
        let free = &self.cluster.free.total;
        let reserved = &pass.reserved_for_lack_of;
        let all_lack_the_same =
            reserved.iter().any(|dimension| heads.least.get(dimension) > free.get(dimension));
        // A request that is short of no total counts as lacking all that it asks for.
        let none_lacks_another = reserved.iter().any(|dimension| heads.least.get(dimension) > 0)
            && heads.most.iter().all(|(dimension, most)| {
                reserved.contains(dimension) || most <= free.get(dimension)
            });
        pass.reservations.len() < WAITERS_HELPED && !all_lack_the_same && !none_lacks_another
    }

    fn may_start(&self, pass: &Progress, heads: &Bounds) -> bool {
        let mut trial = Trial::new(&self.cluster, &self.cluster.free);
        // Until then, a head that is turned down gives the next of its class a turn.
        if pass.turned_down >= BACKFILL_DEPTH {
            for reservation in &pass.reservations {
                if reservation.is_outlasted(pass.now, heads.shortest) {
                    trial.keep_clear_of(reservation);
                }
            }
        }
        self.cluster.free.total.covers(&heads.least) && trial.has_room_for(&heads.least_on_a_node)
    }
}
