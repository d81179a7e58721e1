//! The tree of queues, what each uses, and how each ranks against the others.

use std::{
    cmp::Reverse,
    ops::{Index, IndexMut},
};

use ganger_spec::{Name, QueueSpec, Resources};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    ids::{Ids, QueueId, Tenant, UserId},
    wait_queue::WaitQueue,
};
use crate::{Amounts, Shortage, units::named_amounts};

/// Every queue. The default queue always exists.
#[derive(Debug)]
pub(super) struct Queues {
    pub ids: Ids,
    /// An id whose queue has been removed has none.
    by_id: Vec<Option<Queue>>,
}

/// A queue's settings, its use and its waiters.
#[derive(Debug)]
pub(super) struct Queue {
    pub id: QueueId,
    pub parent: Option<QueueId>,
    pub spec: QueueSpec,
    /// What its jobs use, how many they are, and how many have yet to start. All three include its
    /// descendants'.
    pub used: Amounts,
    pub jobs: u32,
    pub waiting_jobs: u32,
    pub wait_queue: WaitQueue,
    /// The users with live jobs in it or its descendants.
    pub users: FxHashMap<UserId, UserTotals>,
}

/// One user's part of a queue's totals.
#[derive(Debug, Default, PartialEq)]
pub(super) struct UserTotals {
    pub used: Amounts,
    pub jobs: u32,
    pub waiting_jobs: u32,
}

/// What one job adds to its queue.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Charge {
    pub amounts: Amounts,
    pub is_live: bool,
    pub has_yet_to_start: bool,
}

/// A queue's place in the order of service: that of each queue among its siblings, from the root
/// down. The lowest is served first.
pub(super) type Rank = SmallVec<[SiblingRank; 3]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SiblingRank {
    is_beyond_guarantee: bool,
    precedence: Reverse<i32>,
    weighted_share: u64,
}

impl Default for Queues {
    fn default() -> Self {
        let mut queues = Self { ids: Ids::default(), by_id: Vec::new() };
        queues.put(QueueSpec::new(QueueSpec::default_name()));
        queues
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        self.get(id).expect("a live job's queue exists")
    }
}

impl IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        self.get_mut(id).expect("a live job's queue exists")
    }
}

impl Queue {
    /// Its dominant share of `total` beyond its guarantee, for each unit of weight, were it to
    /// use `used`.
    pub fn weighted_share(&self, used: &Amounts, total: &Amounts) -> u64 {
        let share = if names_nothing(&self.spec.guarantee) {
            used.dominant_share(total)
        } else {
            let mut beyond = used.clone();
            beyond.subtract(&named_amounts(&self.spec.guarantee).collect());
            beyond.dominant_share(total)
        };
        share / u64::from(self.spec.weight())
    }

    /// Whether `part` takes something that the queue is guaranteed, and `used` is within that.
    pub fn guarantees(&self, part: &Amounts, used: &Amounts) -> bool {
        let mut touched = named_amounts(&self.spec.guarantee)
            .filter(|(dimension, _)| part.get(dimension) > 0)
            .peekable();
        touched.peek().is_some() && touched.all(|(dimension, most)| used.get(&dimension) <= most)
    }

    /// What its ceiling leaves too little of, were it to use `used` already.
    pub fn over_ceiling(&self, used: &Amounts, charge: &Amounts) -> Option<Shortage> {
        over(&self.spec.ceiling, used, charge)
    }

    /// Like [`Self::over_ceiling`], but a charge that no user may have is over it too.
    fn shortage(&self, used: &Amounts, charge: &Amounts) -> Option<Shortage> {
        let for_any_user = || over(&self.spec.ceiling_per_user, &Amounts::default(), charge);
        self.over_ceiling(used, charge).or_else(for_any_user)
    }

    /// Whether a user has more than the ceiling allows, as happens when that is lowered.
    pub fn has_user_over_ceiling(&self, user: UserId) -> bool {
        let is_over = |totals: &UserTotals| {
            over(&self.spec.ceiling_per_user, &Amounts::default(), &totals.used).is_some()
        };
        self.users.get(&user).is_some_and(is_over)
    }

    /// What one user's ceiling leaves too little of, with what that user has.
    pub fn over_user_ceiling(&self, user: UserId, charge: &Amounts) -> Option<Shortage> {
        let nothing = Amounts::default();
        over(
            &self.spec.ceiling_per_user,
            self.users.get(&user).map_or(&nothing, |totals| &totals.used),
            charge,
        )
    }
}

/// Most queues have no ceiling or guarantee, and every turn asks about them.
fn names_nothing(Resources { cpu, memory, gpu, named, .. }: &Resources) -> bool {
    cpu.is_none() && memory.is_none() && gpu.is_none() && named.is_empty()
}

fn over(ceiling: &Resources, used: &Amounts, charge: &Amounts) -> Option<Shortage> {
    if names_nothing(ceiling) {
        return None;
    }
    named_amounts(ceiling).find_map(|(dimension, most)| {
        let needed = charge.get(&dimension);
        let available = most.saturating_sub(used.get(&dimension));
        (needed > available).then_some(Shortage { dimension, needed, available })
    })
}

impl Queues {
    /// Adds a queue, or replaces its settings.
    pub fn put(&mut self, spec: QueueSpec) {
        let id = self.ids.add_queue(spec.name.clone());
        let parent = spec.parent.clone().map(|parent| self.ids.add_queue(parent));
        if let Some(queue) = self.get_mut(id) {
            queue.parent = parent;
            queue.spec = spec;
            return;
        }
        self.by_id.resize_with(self.by_id.len().max(id.at() + 1), || None);
        self.by_id[id.at()] = Some(Queue {
            id,
            parent,
            spec,
            used: Amounts::default(),
            jobs: 0,
            waiting_jobs: 0,
            wait_queue: WaitQueue::default(),
            users: FxHashMap::default(),
        });
    }

    /// Makes a queue that is missing, for a job whose queue a repair of the store could not save.
    pub fn ensure(&mut self, name: &Name) {
        if self.find(name).is_none() {
            self.put(QueueSpec::new(name.clone()));
        }
    }

    pub fn remove(&mut self, id: QueueId) {
        self.by_id[id.at()] = None;
    }

    /// The same queues with the same ids, but without any jobs.
    pub fn emptied(&self) -> Self {
        let mut emptied = Self { ids: self.ids.clone(), by_id: Vec::new() };
        for queue in self.all() {
            emptied.put(queue.spec.clone());
        }
        emptied
    }

    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.by_id.get(id.at())?.as_ref()
    }

    fn get_mut(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.by_id.get_mut(id.at())?.as_mut()
    }

    pub fn find(&self, name: &Name) -> Option<&Queue> {
        self.get(self.ids.find_queue(name)?)
    }

    pub fn all(&self) -> impl Iterator<Item = &Queue> {
        self.by_id.iter().flatten()
    }

    /// The queue, then its parent, and so on up.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = &Queue> {
        std::iter::successors(self.get(id), |queue| self.get(queue.parent?))
    }

    /// Whether the queue is the ancestor, or one of that one's descendants.
    pub fn is_within(&self, id: QueueId, ancestor: QueueId) -> bool {
        self.lineage(id).any(|queue| queue.id == ancestor)
    }

    pub fn has_children(&self, id: QueueId) -> bool {
        self.all().any(|queue| queue.parent == Some(id))
    }

    /// Swaps what a job adds to its queue and to that one's ancestors.
    pub fn recharge(&mut self, tenant: Tenant, old: &Charge, new: &Charge) {
        let swap = |used: &mut Amounts, jobs: &mut u32, waiting: &mut u32| {
            used.subtract(&old.amounts);
            used.add(&new.amounts);
            *jobs = *jobs + u32::from(new.is_live) - u32::from(old.is_live);
            *waiting = *waiting + u32::from(new.has_yet_to_start) - u32::from(old.has_yet_to_start);
        };
        if old == new {
            return;
        }
        let mut next = Some(tenant.queue);
        while let Some(queue) = next.and_then(|id| self.get_mut(id)) {
            swap(&mut queue.used, &mut queue.jobs, &mut queue.waiting_jobs);
            let user = queue.users.entry(tenant.user).or_default();
            swap(&mut user.used, &mut user.jobs, &mut user.waiting_jobs);
            if user.jobs == 0 {
                queue.users.remove(&tenant.user);
            }
            next = queue.parent;
        }
    }

    pub fn rank(&self, id: QueueId, request: &Amounts, total: &Amounts) -> Rank {
        let mut rank = Rank::new();
        for queue in self.lineage(id) {
            let is_guaranteed = !names_nothing(&queue.spec.guarantee)
                && queue.guarantees(request, &queue.used.plus(request));
            rank.push(SiblingRank {
                is_beyond_guarantee: !is_guaranteed,
                precedence: Reverse(queue.spec.precedence),
                weighted_share: queue.weighted_share(&queue.used, total),
            });
        }
        rank.reverse();
        rank
    }

    /// Whether the queue or an ancestor is paused or has a ceiling. If not, it bars nothing.
    pub fn has_limits(&self, id: QueueId) -> bool {
        self.lineage(id).any(|Queue { spec, .. }| {
            spec.paused || !names_nothing(&spec.ceiling) || !names_nothing(&spec.ceiling_per_user)
        })
    }

    pub fn paused(&self, id: QueueId) -> Option<&Queue> {
        self.lineage(id).find(|queue| queue.spec.paused)
    }

    /// Whether a request of this size cannot start in the queue, however little is running.
    pub fn bars(&self, id: QueueId, total: &Amounts) -> bool {
        self.paused(id).is_some() || self.ceiling_for_good(id, total).is_some()
    }

    pub fn allow_eviction(&self) -> bool {
        self.all().any(|queue| queue.spec.preemption)
    }

    /// The first ceiling that stands in the way now.
    pub fn ceiling(&self, id: QueueId, charge: &Amounts) -> Option<(&Queue, Shortage)> {
        self.lineage(id).find_map(|queue| Some((queue, queue.shortage(&queue.used, charge)?)))
    }

    /// The first ceiling that would stand in the way even if nothing were running.
    pub fn ceiling_for_good(&self, id: QueueId, total: &Amounts) -> Option<(&Queue, Shortage)> {
        let nothing = Amounts::default();
        self.lineage(id).find_map(|queue| Some((queue, queue.shortage(&nothing, total)?)))
    }

    pub fn user_ceiling(&self, tenant: Tenant, charge: &Amounts) -> Option<(&Queue, Shortage)> {
        let mut lineage = self.lineage(tenant.queue);
        lineage.find_map(|queue| Some((queue, queue.over_user_ceiling(tenant.user, charge)?)))
    }

    pub fn tickets(&self) -> usize {
        self.all().map(|queue| queue.wait_queue.len()).sum()
    }
}
