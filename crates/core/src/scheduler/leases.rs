//! Room that is in use.

use ganger_spec::{JobId, Name, Span};

use super::Scheduler;
use crate::{AllocationId, Amounts, Time};

/// The room of one allocation.
#[derive(Debug, PartialEq)]
pub(crate) struct Lease {
    pub job: JobId,
    /// `None` if somebody else chooses the node. The lease then counts only against its queue.
    pub node: Option<Name>,
    pub amounts: Amounts,
    /// A job's leases that have the same number here are evicted together.
    pub gang: Option<u32>,
    pub occupancy: Occupancy,
}

/// What is going on in a lease.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Occupancy {
    /// `None` once its job has given up on what is there, and is no longer charged for it.
    pub work: Option<Work>,
    /// It holds a process that could not be ended, so nobody may count on its room.
    pub is_stuck: bool,
}

/// What is known of how long a lease's work has taken, and will take.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Work {
    /// When the attempt began whose turn it is, and when the first that is known to run did.
    pub since: Time,
    pub running_since: Time,
    pub limit: Option<Span>,
    pub typical: Option<Span>,
    /// How often its replica has been evicted before.
    pub evictions: u32,
    /// When it will be killed, if it is being stopped.
    pub killed_at: Option<Time>,
}

impl Lease {
    pub(super) fn is_leaving(&self) -> bool {
        self.occupancy.work.is_some_and(|work| work.killed_at.is_some())
    }

    /// When its work should end. That goes by its limit if it has one, since that is certain;
    /// otherwise by its past, and once it has overrun that, by supposing that it is halfway.
    pub(super) fn expected_end(&self, now: Time) -> Option<Time> {
        let Work { since, limit, typical, killed_at, .. } = self.occupancy.work?;
        let by_past = typical.map(|typical| {
            if since + typical > now { since + typical } else { now + now.since(since) }
        });
        killed_at.or(limit.map(|limit| since + limit)).or(by_past)
    }
}

impl Scheduler {
    pub fn lease(&self, id: AllocationId) -> Option<&Lease> {
        self.leases.get(&id).map(Box::as_ref)
    }

    /// Takes room. The job's queue is charged for it with the job's next demand.
    pub fn occupy(&mut self, id: AllocationId, mut lease: Lease, now: Time) {
        if let Some(node) = &lease.node {
            self.cluster.occupy(id, node, &lease.amounts, now);
        }
        let occupancy = std::mem::take(&mut lease.occupancy);
        self.leases.insert(id, Box::new(lease));
        self.set_occupancy(id, occupancy, now);
    }

    pub fn set_occupancy(&mut self, id: AllocationId, new: Occupancy, now: Time) {
        let lease = self.leases.get_mut(&id).expect("a lease");
        let old = std::mem::replace(&mut lease.occupancy, new);
        if old.is_stuck != new.is_stuck
            && let Some(node) = &lease.node
        {
            self.cluster.withhold(node, &lease.amounts, new.is_stuck, now);
        }
        if old.work.is_some() != new.work.is_some()
            && let Some(account) = self.accounts.get_mut(&lease.job)
        {
            if new.work.is_some() {
                account.leases.insert(id);
                account.used.add(&lease.amounts.without_devices());
            } else {
                account.leases.remove(&id);
                account.used.subtract(&lease.amounts.without_devices());
            }
        }
    }

    /// Gives room back.
    pub fn release(&mut self, id: AllocationId, now: Time) {
        self.set_occupancy(id, Occupancy::default(), now);
        let lease = self.leases.remove(&id).expect("a lease");
        if let Some(node) = &lease.node {
            self.cluster.vacate(id, node, &lease.amounts, now);
        }
        // Even a lease that took nothing may have counted against `one_per_node` or a ceiling.
        self.agenda.review_all();
    }

    /// Whether a lease may be given more work without a turn in the queue. It may not if its node
    /// or its queue would turn a new one down.
    pub fn may_extend(&self, id: AllocationId) -> bool {
        let Lease { job, node: Some(node), .. } = &*self.leases[&id] else { return false };
        let tenant = self.accounts[job].tenant;
        !self.cluster.is_shared(node)
            && self.cluster.free.room(node).is_some()
            && self.queues.lineage(tenant.queue).all(|queue| {
                !queue.spec.paused
                    && queue.over_ceiling(&Amounts::default(), &queue.used).is_none()
                    && !queue.has_user_over_ceiling(tenant.user)
            })
    }
}
