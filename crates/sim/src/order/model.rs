//! The cluster as the reference knows it: plain lists, from which everything else is worked out
//! afresh.

use std::collections::BTreeMap;

use ganger_core::{AttemptId, Time};
use ganger_spec::{JobId, Span};

/// A user's past use counts for half as much after this long.
const HALF_LIFE: Span = Span::secs(86_400);

/// Whole CPUs, gibibytes and GPUs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Size(pub [u64; 3]);

impl Size {
    pub fn cpus(count: u64) -> Self {
        Self([count, 0, 0])
    }

    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }

    /// Stops at zero.
    pub fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].saturating_sub(other.0[at])))
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.map(|amount| amount * count))
    }

    /// How many of `each` there is room for.
    pub fn holds(self, each: Self) -> u64 {
        let counts = (0..3).filter_map(|at| self.0[at].checked_div(each.0[at]));
        counts.min().expect("every job asks for a CPU")
    }

    /// The fraction of each resource of `total` that this is.
    pub fn fractions(self, total: Self) -> [f64; 3] {
        std::array::from_fn(|at| match total.0[at] {
            0 => 0.0,
            whole => self.0[at] as f64 / whole as f64,
        })
    }

    pub fn share(self, total: Self) -> f64 {
        self.fractions(total).into_iter().fold(0.0, f64::max)
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Self::plus)
    }
}

/// A position in [`Model::nodes`].
pub type NodeIx = usize;
/// A position in [`Model::queues`].
pub type QueueIx = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    Cordoned,
    Removed,
}

#[derive(Debug, Clone, Copy)]
pub struct Node {
    pub size: Size,
    pub zone: u8,
    pub state: NodeState,
}

#[derive(Debug, Clone, Copy)]
pub struct Queue {
    pub parent: Option<QueueIx>,
    pub weight: u16,
    pub precedence: i32,
    /// CPUs. Only a queue without children has any.
    pub guarantee: u64,
    pub fair_share: bool,
}

/// A job of one task, whose replicas all succeed within their timeout.
#[derive(Debug, Clone)]
pub struct Job {
    pub queue: QueueIx,
    pub user: u8,
    pub priority: i32,
    pub each: Size,
    pub zone: Option<u8>,
    pub timeout: Option<Span>,
    pub is_gang: bool,
    /// How many replicas have yet to start.
    pub waiting: u64,
    /// When the job arrived, or last started a replica.
    pub since: Time,
}

impl Job {
    /// How many replicas must start at once.
    pub fn at_once(&self) -> u64 {
        if self.is_gang { self.waiting } else { 1 }
    }

    /// Whether a replica could run on the node, were it empty.
    pub fn can_use(&self, node: &Node) -> bool {
        node.state == NodeState::Ready
            && self.zone.is_none_or(|zone| zone == node.zone)
            && node.size.holds(self.each) > 0
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    pub job: JobId,
    pub node: NodeIx,
    pub started: Time,
}

/// An attempt that has ended, with the share of the cluster that it had by then.
struct PastUse {
    job: JobId,
    share: f64,
    started: Time,
    ended: Time,
}

/// What the simulation has set up, and which attempts have begun and ended.
#[derive(Default)]
pub struct Model {
    pub now: Time,
    pub nodes: Vec<Node>,
    pub queues: Vec<Queue>,
    pub jobs: BTreeMap<JobId, Job>,
    pub running: BTreeMap<AttemptId, Attempt>,
    past: Vec<PastUse>,
}

impl Model {
    pub fn start(&mut self, attempt: AttemptId, job: JobId, node: NodeIx) {
        self.running.insert(attempt, Attempt { job, node, started: self.now });
        let job = self.jobs.get_mut(&job).expect("a known job");
        job.waiting -= 1;
        job.since = self.now;
    }

    pub fn end(&mut self, attempt: AttemptId) {
        let Attempt { job, started, .. } = self.running.remove(&attempt).expect("it was running");
        let share = self.jobs[&job].each.share(self.total());
        self.past.push(PastUse { job, share, started, ended: self.now });
    }

    pub fn total(&self) -> Size {
        let present = self.nodes.iter().filter(|node| node.state != NodeState::Removed);
        present.map(|node| node.size).sum()
    }

    /// What each node has free.
    pub fn free(&self) -> Vec<Size> {
        let mut free: Vec<_> = self.nodes.iter().map(|node| node.size).collect();
        for attempt in self.running.values() {
            free[attempt.node] = free[attempt.node].minus(self.jobs[&attempt.job].each);
        }
        free
    }

    /// What each job has reserved, for those that have anything.
    pub fn used(&self) -> BTreeMap<JobId, Size> {
        let mut used = BTreeMap::<_, Size>::new();
        for attempt in self.running.values() {
            let sum = used.entry(attempt.job).or_default();
            *sum = sum.plus(self.jobs[&attempt.job].each);
        }
        used
    }

    /// The time by which the attempt is sure to have ended.
    pub fn deadline(&self, attempt: &Attempt) -> Option<Time> {
        Some(attempt.started + self.jobs[&attempt.job].timeout?)
    }

    /// The least that the core may assume a replica of the job to take: its timeout, or twice its
    /// learned duration, which is no less than its shortest attempt so far.
    pub fn least_assumed(&self, job: JobId) -> Option<Span> {
        let past = self.past.iter().filter(|past| past.job == job);
        past.map(|past| past.ended.since(past.started).times(2))
            .chain(self.jobs[&job].timeout)
            .min()
    }

    /// The queue, then its parent, and so on up.
    pub fn lineage(&self, queue: QueueIx) -> impl Iterator<Item = QueueIx> {
        std::iter::successors(Some(queue), |queue| self.queues[*queue].parent)
    }

    /// Each user's past share of each queue, averaged with a weight that fades with age.
    pub fn recent_shares(&self) -> BTreeMap<(QueueIx, u8), f64> {
        let weight =
            |time| 0.5f64.powf(self.now.since(time).as_secs_f64() / HALF_LIFE.as_secs_f64());
        let mut shares = BTreeMap::new();
        for past in &self.past {
            let job = &self.jobs[&past.job];
            *shares.entry((job.queue, job.user)).or_default() +=
                past.share * (weight(past.ended) - weight(past.started));
        }
        shares
    }
}
