//! Which waiters lack nothing but nodes.

use std::{collections::VecDeque, ops::Bound, sync::Arc};

use ganger_spec::JobId;
use rustc_hash::FxHashMap;

use super::{
    Scheduler,
    ids::{QueueId, Tenant, UserId},
    request::Request,
    wait_queue::Ticket,
};
use crate::Amounts;

/// How many of one user's classes in one queue are looked at.
const MOST_CLASSES: usize = 64;

/// What the queues would still admit, after all that has been supposed to start.
pub(crate) struct Headroom<'a> {
    scheduler: &'a Scheduler,
    /// What has been supposed, by queue, and then for all users or for one.
    taken: FxHashMap<(QueueId, Option<UserId>), Amounts>,
}

impl Headroom<'_> {
    /// Supposes that the job is charged this much more, if its queue admits that.
    pub fn take(&mut self, job: JobId, charge: &Amounts) -> bool {
        let Scheduler { accounts, queues, .. } = self.scheduler;
        let Tenant { queue, user } = accounts[&job].tenant;
        let with_taken = |key| self.taken.get(&key).map_or(charge.clone(), |sum| sum.plus(charge));
        let is_admitted = queues.lineage(queue).all(|queue| {
            !queue.spec.paused
                && queue.over_ceiling(&queue.used, &with_taken((queue.id, None))).is_none()
                && queue.over_user_ceiling(user, &with_taken((queue.id, Some(user)))).is_none()
        });
        if is_admitted {
            for queue in queues.lineage(queue) {
                for whose in [None, Some(user)] {
                    self.taken.entry((queue.id, whose)).or_default().add(charge);
                }
            }
        }
        is_admitted
    }
}

impl Scheduler {
    pub fn headroom(&self) -> Headroom<'_> {
        Headroom { scheduler: self, taken: FxHashMap::default() }
    }

    /// Offers `take` the first waiter of each class, then the second of each, and so on. A class is
    /// left once `take` returns false for it. So a long line of requests that no node will ever
    /// fit hides no other.
    pub fn offer_waiters(&self, mut take: impl FnMut(Ticket, &Request) -> bool) {
        let mut heads = Vec::new();
        for queue in self.queues.all() {
            for user in queue.wait_queue.users() {
                let most = heads.len() + MOST_CLASSES;
                queue.wait_queue.heads(user, None, None, |ticket, request| {
                    heads.push((ticket, Arc::clone(request), &queue.wait_queue, user));
                    heads.len() < most
                });
            }
        }
        heads.sort_by_key(|(ticket, ..)| *ticket);
        let mut turns = VecDeque::from(heads);
        while let Some((ticket, request, wait_queue, user)) = turns.pop_front() {
            if take(ticket, &request)
                && let Some(next) = wait_queue.next(user, &request, Bound::Excluded(ticket))
            {
                turns.push_back((next, request, wait_queue, user));
            }
        }
    }
}
