//! What jobs want, and the account that is kept for each.

use std::{cmp::Reverse, sync::Arc};

use ganger_spec::{JobId, Name, SnapshotId, Span, TaskIx};
use smallvec::SmallVec;

use super::{
    Scheduler,
    agenda::Waiter,
    ids::Tenant,
    queues::Charge,
    request::{Capacity, Request},
    wait_queue::{Purpose, Ticket, Urgency, Weight},
};
use crate::{AllocationId, Amounts, Cause, Time, collections::SmallSet};

/// Whose a job is, and where it waits.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Terms {
    pub queue: Name,
    pub user: Name,
    /// Nodes that have had this snapshot are preferred.
    pub snapshot: Option<Box<SnapshotId>>,
    pub refuses_eviction: bool,
    pub never_evicts: bool,
}

/// All that a job wants now. Each demand replaces the job's last.
#[derive(Debug, Default)]
pub(crate) struct Demand {
    pub priority: i32,
    pub stage: Stage,
    /// The job is giving up its room by itself, so evicting it would gain nothing.
    pub is_winding_up: bool,
    pub held: Option<Box<Held>>,
    pub wants: SmallVec<[Want; 1]>,
}

/// How a job counts among those of its queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Unstarted,
    Started,
    Ended,
}

/// Room that a job has been granted and is not using. It is kept from other jobs.
#[derive(Debug, PartialEq)]
pub(crate) struct Held {
    pub room: Capacity,
    /// What the job's queue is charged for it.
    pub charge: Amounts,
}

/// One piece of room that a job waits for.
#[derive(Debug, Clone)]
pub(crate) struct Want {
    pub task: TaskIx,
    pub purpose: Purpose,
    pub request: Arc<Request>,
    pub urgency: Urgency,
    /// Work has been evicted for it.
    pub has_claim: bool,
    /// It is more of what the job already runs, so the job's share counts against it.
    pub is_more_of_the_same: bool,
    /// The time since which the job waits, plus its order delay.
    pub due: Time,
    /// The expected length of the longest path that begins with it.
    pub path: Span,
    pub length: Length,
    /// The best guess at its length, and how often the job will ask for the same. These two serve
    /// only to estimate when others will start.
    pub expected: Option<Span>,
    pub repeats: u32,
}

/// How long room would be used, as far as that can be relied on. `None` is without end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Length {
    pub likely: Option<Span>,
    /// The length to assume once the waiter that it would pass is overdue.
    pub at_most: Option<Span>,
}

impl Length {
    pub fn longer(self, other: Self) -> Self {
        let longer = |one: Option<Span>, other: Option<Span>| Some(one?.max(other?));
        Self {
            likely: longer(self.likely, other.likely),
            at_most: longer(self.at_most, other.at_most),
        }
    }

    pub(super) fn shorter(self, other: Self) -> Self {
        let shorter = |one: Option<Span>, other| one.into_iter().chain(other).min();
        Self {
            likely: shorter(self.likely, other.likely),
            at_most: shorter(self.at_most, other.at_most),
        }
    }
}

/// A want that has its place in a queue.
#[derive(Debug, PartialEq)]
pub(crate) struct Waiting {
    pub ticket: Ticket,
    pub request: Arc<Request>,
    pub(super) has_claim: bool,
    pub(super) length: Length,
    pub(super) weight: Weight,
}

/// All that the scheduler knows of one job.
#[derive(Debug)]
pub(super) struct Account {
    pub tenant: Tenant,
    pub snapshot: Option<Box<SnapshotId>>,
    pub refuses_eviction: bool,
    pub never_evicts: bool,
    pub priority: i32,
    pub is_winding_up: bool,
    pub held: Option<Box<Held>>,
    /// The leases in which it has work, and what they take.
    pub leases: SmallSet<AllocationId>,
    pub used: Amounts,
    /// What it adds to its queue, as of its last demand.
    pub charge: Charge,
    pub waiting: SmallVec<[Waiting; 1]>,
}

impl Account {
    pub fn waiting_with(&self, ticket: Ticket) -> Option<&Waiting> {
        self.waiting.iter().find(|waiting| waiting.ticket == ticket)
    }

    pub fn charge_at(&self, stage: Stage) -> Charge {
        Charge {
            amounts: self.amounts(),
            is_live: stage != Stage::Ended,
            has_yet_to_start: stage == Stage::Unstarted,
        }
    }

    /// What its leases take, and what it is charged for room that it holds.
    pub fn amounts(&self) -> Amounts {
        self.held.as_ref().map_or_else(
            || self.used.clone(),
            |held| self.used.plus(&held.charge.without_devices()),
        )
    }
}

impl Scheduler {
    pub fn open_account(&mut self, job: JobId, terms: Terms) {
        let Terms { queue, user, snapshot, refuses_eviction, never_evicts } = terms;
        self.queues.ensure(&queue);
        let account = Account {
            tenant: self.queues.ids.add_tenant(queue, user),
            snapshot,
            refuses_eviction,
            never_evicts,
            priority: 0,
            is_winding_up: false,
            held: None,
            leases: SmallSet::Empty,
            used: Amounts::default(),
            charge: Charge::default(),
            waiting: SmallVec::new(),
        };
        self.accounts.insert(job, Box::new(account));
    }

    /// Forgets a job whose last demand said that it has ended.
    pub fn close_account(&mut self, job: JobId) {
        self.accounts.remove(&job);
    }

    /// The job's tickets, in the order of its wants.
    pub fn waiting(&self, job: JobId) -> &[Waiting] {
        self.accounts.get(&job).map_or(&[], |account| &account.waiting)
    }

    /// Replaces what the job wants, and charges its queue with what it has now.
    pub fn set_demand(&mut self, job: JobId, demand: Demand, now: Time) {
        let Demand { priority, stage, is_winding_up, held, wants } = demand;
        let account = self.accounts.get_mut(&job).expect("an open account");
        account.priority = priority;
        account.is_winding_up = is_winding_up;

        if account.held != held {
            let nothing = Capacity::default();
            let [old, new] = [&account.held, &held]
                .map(|held| held.as_ref().map_or(&nothing, |held| &held.room));
            self.cluster.set_aside(old, new, now);
            if held.is_some() {
                self.holders.insert(job);
            } else {
                self.holders.remove(&job);
            }
            account.held = held;
        }

        let charge = account.charge_at(stage);
        if !charge.amounts.covers(&account.charge.amounts) {
            self.agenda.review_all();
        }
        self.queues.recharge(account.tenant, &account.charge, &charge);
        account.charge = charge;

        let waiting = self.issue_tickets(job, wants);
        self.replace_tickets(job, waiting);
    }

    pub(super) fn issue_tickets(
        &self,
        job: JobId,
        wants: SmallVec<[Want; 1]>,
    ) -> SmallVec<[Waiting; 1]> {
        let mut all = SmallVec::<[Waiting; 1]>::with_capacity(wants.len());
        let account = &self.accounts[&job];
        for want in wants {
            let Want { task, purpose, request, urgency, has_claim, due, length, .. } = want;
            let share = if want.is_more_of_the_same {
                account.charge.amounts.dominant_share(&self.scale)
            } else {
                0
            };
            let priority = Reverse(account.priority);
            let path = Reverse(want.path);
            let ticket = Ticket { urgency, priority, share, due, job, path, task, purpose };
            // A request that no ceiling would ever let through is in nobody's way.
            let weight =
                if self.queues.ceiling_for_good(account.tenant.queue, &request.total).is_some() {
                    Weight::NONE
                } else {
                    Weight {
                        expected: want.expected,
                        share: request.total.dominant_share(&self.scale).min(Amounts::WHOLE),
                        repeats: want.repeats,
                        is_first_of_job: false,
                    }
                };
            all.push(Waiting { ticket, request, has_claim, length, weight });
        }
        let in_the_way = all.iter_mut().filter(|waiting| waiting.weight != Weight::NONE);
        if let Some(first) = in_the_way.min_by_key(|waiting| waiting.ticket) {
            first.weight.is_first_of_job = true;
        }
        all
    }

    fn replace_tickets(&mut self, job: JobId, mut new: SmallVec<[Waiting; 1]>) {
        let Account { tenant, waiting, .. } =
            &mut **self.accounts.get_mut(&job).expect("an open account");
        if *waiting == new {
            return;
        }
        for (position, new) in new.iter_mut().enumerate() {
            let old = waiting.get(position);
            if !old.is_some_and(|old| Arc::ptr_eq(&old.request, &new.request)) {
                self.requests.share(&mut new.request);
            }
        }
        let wait_queue = &mut self.queues[tenant.queue].wait_queue;
        let has_same_place = |(old, new): (&Waiting, &Waiting)| {
            old.ticket == new.ticket && old.request == new.request
        };
        // A new estimate gives nobody a new chance, so it calls for no pass.
        let has_moved = waiting.len() != new.len() || !waiting.iter().zip(&new).all(has_same_place);
        if has_moved {
            for old in waiting.iter() {
                wait_queue.leave(tenant.user, old);
                self.agenda.add_leaver(job);
            }
        }
        for waiting in &new {
            wait_queue.join(tenant.user, waiting);
            if has_moved {
                self.agenda.add_newcomer(Waiter {
                    tenant: *tenant,
                    ticket: waiting.ticket,
                    request: Arc::clone(&waiting.request),
                });
            }
        }
        *waiting = new;
    }

    /// Moves a job to another queue, in which its next demand will count. Returns the ceiling that
    /// it would then be over, if there is one.
    pub fn transfer(&mut self, job: JobId, queue: &Name) -> Option<Cause> {
        self.replace_tickets(job, SmallVec::new());
        self.agenda.review_all();
        let account = self.accounts.get_mut(&job).expect("an open account");
        let charge = std::mem::take(&mut account.charge);
        self.queues.recharge(account.tenant, &charge, &Charge::default());
        account.tenant.queue = self.queues.ids.add_queue(queue.clone());
        let over = self.queues.ceiling(account.tenant.queue, &charge.amounts);
        let (queue, shortage) =
            over.or_else(|| self.queues.user_ceiling(account.tenant, &charge.amounts))?;
        Some(Cause::AwaitsCeiling { queue: queue.spec.name.clone(), shortage })
    }
}
