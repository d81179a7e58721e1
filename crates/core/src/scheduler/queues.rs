//! The tree of queues, what each uses, and how each stands against the others.

use std::{borrow::Cow, collections::BTreeMap};

use ganger_spec::{Name, QueueSpec, Resources};
use smallvec::SmallVec;

use super::line::Line;
use crate::{Amounts, Dimension, JobRecord, Shortage};

#[derive(Debug)]
pub(crate) struct Queues(pub(super) BTreeMap<Name, Queue>);

#[derive(Debug)]
pub(super) struct Queue {
    pub spec: QueueSpec,
    /// These three include its descendants'.
    pub used: Amounts,
    pub jobs: u32,
    pub waiting_jobs: u32,
    pub line: Line,
    /// Those with live jobs in it or its descendants.
    pub users: BTreeMap<Name, Tenant>,
}

#[derive(Debug, Default)]
pub(super) struct Tenant {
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

/// For each queue from the root down: whether the ask goes beyond its guarantee, and its
/// standing. The lowest is served first.
pub(super) type Rank = SmallVec<[(bool, u64); 3]>;

impl Default for Queues {
    fn default() -> Self {
        let mut queues = Self(BTreeMap::new());
        queues.put(QueueSpec::new(QueueSpec::default_name()));
        queues
    }
}

/// The amounts that are named, zeros included.
pub(super) fn named(resources: &Resources) -> impl Iterator<Item = (Dimension, u64)> {
    let plain = [
        (Dimension::Cpu, resources.cpu.map(|it| it.0)),
        (Dimension::Memory, resources.memory.map(|it| it.0)),
        (Dimension::Gpu, resources.gpu.map(|it| it.0)),
    ];
    let others = resources.named.iter().map(|(name, it)| (Dimension::Named(name.clone()), it.0));
    plain.into_iter().filter_map(|(dimension, amount)| Some((dimension, amount?))).chain(others)
}

impl Queue {
    /// Its dominant share of `total` beyond its guarantee, for each unit of weight, were it to
    /// use `used`.
    pub fn standing(&self, used: &Amounts, total: &Amounts) -> u64 {
        let mut beyond = Cow::Borrowed(used);
        for (dimension, guaranteed) in named(&self.spec.guarantee) {
            beyond.to_mut().set(&dimension, used.get(&dimension).saturating_sub(guaranteed));
        }
        beyond.dominant_share(total) / u64::from(self.spec.weight())
    }

    /// Whether `part` takes something that the queue is guaranteed, and `used` is within that.
    pub fn guarantees(&self, part: &Amounts, used: &Amounts) -> bool {
        let mut touched = named(&self.spec.guarantee).filter(|(it, _)| part.get(it) > 0).peekable();
        touched.peek().is_some() && touched.all(|(dimension, most)| used.get(&dimension) <= most)
    }

    /// What its ceiling leaves too little of, were it to use `used` already.
    pub fn over_ceiling(&self, used: &Amounts, charge: &Amounts) -> Option<Shortage> {
        over(&self.spec.ceiling, used, charge)
    }

    /// As when the ceiling has been lowered.
    pub fn has_user_over_ceiling(&self, user: &Name) -> bool {
        let is_over =
            |it: &Tenant| over(&self.spec.ceiling_per_user, &<_>::default(), &it.used).is_some();
        self.users.get(user).is_some_and(is_over)
    }

    /// What one user's ceiling leaves too little of, with what that user has.
    pub fn over_user_ceiling(&self, user: &Name, charge: &Amounts) -> Option<Shortage> {
        let nothing = Amounts::default();
        over(
            &self.spec.ceiling_per_user,
            self.users.get(user).map_or(&nothing, |it| &it.used),
            charge,
        )
    }
}

fn over(ceiling: &Resources, used: &Amounts, charge: &Amounts) -> Option<Shortage> {
    named(ceiling).find_map(|(dimension, most)| {
        let (needed, available) =
            (charge.get(&dimension), most.saturating_sub(used.get(&dimension)));
        (needed > available).then_some(Shortage { dimension, needed, available })
    })
}

impl Queues {
    pub fn put(&mut self, spec: QueueSpec) {
        let (used, jobs, waiting_jobs, line, users) = Default::default();
        let fresh = Queue { spec: spec.clone(), used, jobs, waiting_jobs, line, users };
        let queue = self.0.entry(spec.name.clone()).or_insert(fresh);
        queue.spec = spec;
    }

    /// For a job whose queue a repair of the store could not save.
    pub fn ensure(&mut self, name: &Name) {
        if !self.0.contains_key(name) {
            self.put(QueueSpec::new(name.clone()));
        }
    }

    /// The queue, then its parent, and so on up.
    pub(super) fn lineage(&self, name: &Name) -> impl Iterator<Item = &Queue> + use<'_> {
        std::iter::successors(self.0.get(name), |queue| self.0.get(queue.spec.parent.as_ref()?))
    }

    pub(super) fn line_mut(&mut self, name: &Name) -> &mut Line {
        &mut self.0.get_mut(name).expect("a live job's queue exists").line
    }

    pub(super) fn recharge(&mut self, job: &JobRecord, old: &Charge, new: &Charge) {
        let swap = |used: &mut Amounts, jobs: &mut u32, waiting: &mut u32| {
            used.subtract(&old.amounts);
            used.add(&new.amounts);
            *jobs = *jobs + u32::from(new.is_live) - u32::from(old.is_live);
            *waiting = *waiting + u32::from(new.has_yet_to_start) - u32::from(old.has_yet_to_start);
        };
        let mut next = (old != new).then(|| job.queue.clone());
        while let Some(queue) = next.and_then(|name| self.0.get_mut(&name)) {
            swap(&mut queue.used, &mut queue.jobs, &mut queue.waiting_jobs);
            let user = queue.users.entry(job.owner.clone()).or_default();
            swap(&mut user.used, &mut user.jobs, &mut user.waiting_jobs);
            if user.jobs == 0 {
                queue.users.remove(&job.owner);
            }
            next = queue.spec.parent.clone();
        }
    }

    pub(super) fn rank(&self, name: &Name, ask: &Amounts, total: &Amounts) -> Rank {
        let of = |queue: &Queue| {
            let is_guaranteed = named(&queue.spec.guarantee).next().is_some()
                && queue.guarantees(ask, &queue.used.plus(ask));
            (!is_guaranteed, queue.standing(&queue.used, total))
        };
        let mut rank: Rank = self.lineage(name).map(of).collect();
        rank.reverse();
        rank
    }

    pub(super) fn paused(&self, name: &Name) -> Option<&Name> {
        self.lineage(name).find(|queue| queue.spec.paused).map(|queue| &queue.spec.name)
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
        self.0.values().map(|queue| queue.line.len()).sum()
    }
}
