//! The tree of queues, what each uses, and how each ranks against the others.

use std::{borrow::Cow, collections::BTreeMap};

use ganger_spec::{Name, QueueSpec, Resources};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{demand::Terms, wait_queue::WaitQueue};
use crate::{Amounts, Shortage, units::named_amounts};

/// Every queue, by name. The default queue always exists.
#[derive(Debug)]
pub(super) struct Queues(pub(super) BTreeMap<Name, Queue>);

/// A queue's settings, its use and its waiters.
#[derive(Debug)]
pub(super) struct Queue {
    pub spec: QueueSpec,
    /// What its jobs use, how many they are, and how many have yet to start. All three include its
    /// descendants'.
    pub used: Amounts,
    pub jobs: u32,
    pub waiting_jobs: u32,
    pub wait_queue: WaitQueue,
    /// The users with live jobs in it or its descendants.
    pub users: FxHashMap<Name, UserTotals>,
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

/// A queue's place in the order of service. For each queue from the root down, it has whether the
/// request goes beyond that queue's guarantee, and its weighted share. The lowest is served first.
pub(super) type Rank = SmallVec<[(bool, u64); 3]>;

impl Default for Queues {
    fn default() -> Self {
        let mut queues = Self(BTreeMap::new());
        queues.put(QueueSpec::new(QueueSpec::default_name()));
        queues
    }
}

impl Queue {
    /// Its dominant share of `total` beyond its guarantee, for each unit of weight, were it to
    /// use `used`.
    pub fn weighted_share(&self, used: &Amounts, total: &Amounts) -> u64 {
        let mut beyond = Cow::Borrowed(used);
        for (dimension, guaranteed) in named_amounts(&self.spec.guarantee) {
            beyond.to_mut().set(&dimension, used.get(&dimension).saturating_sub(guaranteed));
        }
        beyond.dominant_share(total) / u64::from(self.spec.weight())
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

    /// Whether a user has more than the ceiling allows, as happens when that is lowered.
    pub fn has_user_over_ceiling(&self, user: &Name) -> bool {
        let is_over = |totals: &UserTotals| {
            over(&self.spec.ceiling_per_user, &Amounts::default(), &totals.used).is_some()
        };
        self.users.get(user).is_some_and(is_over)
    }

    /// What one user's ceiling leaves too little of, with what that user has.
    pub fn over_user_ceiling(&self, user: &Name, charge: &Amounts) -> Option<Shortage> {
        let nothing = Amounts::default();
        over(
            &self.spec.ceiling_per_user,
            self.users.get(user).map_or(&nothing, |totals| &totals.used),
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
    pub fn put(&mut self, spec: QueueSpec) {
        match self.0.get_mut(&spec.name) {
            Some(queue) => queue.spec = spec,
            None => {
                let queue = Queue {
                    spec,
                    used: Amounts::default(),
                    jobs: 0,
                    waiting_jobs: 0,
                    wait_queue: WaitQueue::default(),
                    users: FxHashMap::default(),
                };
                self.0.insert(queue.spec.name.clone(), queue);
            }
        }
    }

    /// Makes a queue that is missing, for a job whose queue a repair of the store could not save.
    pub fn ensure(&mut self, name: &Name) {
        if !self.0.contains_key(name) {
            self.put(QueueSpec::new(name.clone()));
        }
    }

    /// The queue, then its parent, and so on up.
    pub(super) fn lineage(&self, name: &Name) -> impl Iterator<Item = &Queue> + use<'_> {
        std::iter::successors(self.0.get(name), |queue| self.0.get(queue.spec.parent.as_ref()?))
    }

    pub(super) fn wait_queue_mut(&mut self, name: &Name) -> &mut WaitQueue {
        &mut self.0.get_mut(name).expect("a live job's queue exists").wait_queue
    }

    /// Swaps what a job adds to its queue and to that one's ancestors.
    pub(super) fn recharge(&mut self, terms: &Terms, old: &Charge, new: &Charge) {
        let swap = |used: &mut Amounts, jobs: &mut u32, waiting: &mut u32| {
            used.subtract(&old.amounts);
            used.add(&new.amounts);
            *jobs = *jobs + u32::from(new.is_live) - u32::from(old.is_live);
            *waiting = *waiting + u32::from(new.has_yet_to_start) - u32::from(old.has_yet_to_start);
        };
        if old == new {
            return;
        }
        let mut next = Some(terms.queue.clone());
        while let Some(queue) = next.and_then(|name| self.0.get_mut(&name)) {
            swap(&mut queue.used, &mut queue.jobs, &mut queue.waiting_jobs);
            let user = queue.users.entry(terms.user.clone()).or_default();
            swap(&mut user.used, &mut user.jobs, &mut user.waiting_jobs);
            if user.jobs == 0 {
                queue.users.remove(&terms.user);
            }
            next = queue.spec.parent.clone();
        }
    }

    pub(super) fn rank(&self, name: &Name, request: &Amounts, total: &Amounts) -> Rank {
        let of = |queue: &Queue| {
            let is_guaranteed = !names_nothing(&queue.spec.guarantee)
                && queue.guarantees(request, &queue.used.plus(request));
            (!is_guaranteed, queue.weighted_share(&queue.used, total))
        };
        let mut rank: Rank = self.lineage(name).map(of).collect();
        rank.reverse();
        rank
    }

    pub(super) fn paused(&self, name: &Name) -> Option<&Name> {
        self.lineage(name).find(|queue| queue.spec.paused).map(|queue| &queue.spec.name)
    }

    /// Whether a request of this size cannot start in the queue, however little is running.
    pub(super) fn bars(&self, name: &Name, total: &Amounts) -> bool {
        self.paused(name).is_some() || self.ceiling(name, total, true).is_some()
    }

    pub(super) fn allow_eviction(&self) -> bool {
        self.0.values().any(|queue| queue.spec.preemption)
    }

    /// The first ceiling that stands in the way, now or (`when_empty`) for good.
    pub(super) fn ceiling(
        &self,
        name: &Name,
        charge: &Amounts,
        when_empty: bool,
    ) -> Option<(&Name, Shortage)> {
        let nothing = Amounts::default();
        self.lineage(name).find_map(|queue| {
            let shortage =
                queue.over_ceiling(if when_empty { &nothing } else { &queue.used }, charge);
            Some((
                &queue.spec.name,
                shortage.or_else(|| over(&queue.spec.ceiling_per_user, &nothing, charge))?,
            ))
        })
    }

    pub(super) fn user_ceiling(
        &self,
        name: &Name,
        user: &Name,
        charge: &Amounts,
    ) -> Option<(&Name, Shortage)> {
        self.lineage(name)
            .find_map(|queue| Some((&queue.spec.name, queue.over_user_ceiling(user, charge)?)))
    }

    pub fn tickets(&self) -> usize {
        self.0.values().map(|queue| queue.wait_queue.len()).sum()
    }
}
