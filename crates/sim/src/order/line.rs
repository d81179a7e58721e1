//! Who goes next, by the rules in `docs/scheduling.md`.
//!
//! The order is partial. Where two shares are too close to call, or the manual breaks no tie,
//! neither job is ahead, and the core may choose.

use std::collections::BTreeMap;

use ganger_spec::JobId;

use super::model::{Job, Model, QueueIx, Size};

/// Shares that differ by less are too close to call. The core rounds them, and does not schedule
/// again merely because past use has faded.
pub const MARGIN: f64 = 0.001;

/// A job with replicas to start, and all that decides its turn.
pub struct Waiter<'a> {
    pub id: JobId,
    pub job: &'a Job,
    /// How many of its replicas each node has room for now.
    pub room: Vec<u64>,
    pub fits: bool,
    /// Its queue and that one's ancestors, from the root down.
    queues: Vec<QueueRank>,
    user_share: f64,
    job_share: f64,
}

struct QueueRank {
    queue: QueueIx,
    precedence: i32,
    weighted_share: f64,
    /// The queue would be within its guarantee with this waiter running.
    is_guaranteed: bool,
    /// The same is true of each of the queue's waiters, any of which may be ahead of this one.
    are_all_guaranteed: bool,
}

/// The rule by which one waiter is ahead of another.
#[derive(Debug, Clone, Copy)]
pub enum Rule {
    Guarantee,
    Precedence,
    QueueShare,
    Priority,
    UserShare,
    JobShare,
    Wait,
}

impl Rule {
    pub fn name(self) -> &'static str {
        match self {
            Self::Guarantee => "guarantee",
            Self::Precedence => "queue's precedence",
            Self::QueueShare => "queue's share",
            Self::Priority => "priority",
            Self::UserShare => "user's share",
            Self::JobShare => "job's share",
            Self::Wait => "wait",
        }
    }
}

impl Waiter<'_> {
    /// The rule that puts this waiter ahead of the other, if one does.
    pub fn ahead_by(&self, other: &Self) -> Option<Rule> {
        let lower = |own: f64, others: f64, rule| (own + MARGIN < others).then_some(rule);
        let mut levels = self.queues.iter().zip(&other.queues);
        if let Some((own, others)) = levels.find(|(own, others)| own.queue != others.queue) {
            if own.are_all_guaranteed != others.is_guaranteed {
                return own.are_all_guaranteed.then_some(Rule::Guarantee);
            }
            if own.precedence != others.precedence {
                return (own.precedence > others.precedence).then_some(Rule::Precedence);
            }
            return lower(own.weighted_share, others.weighted_share, Rule::QueueShare);
        }
        if self.job.priority != other.job.priority {
            return (self.job.priority > other.job.priority).then_some(Rule::Priority);
        }
        if self.job.user != other.job.user && self.user_share + other.user_share > 0.0 {
            return lower(self.user_share, other.user_share, Rule::UserShare);
        }
        if self.job_share + other.job_share > 0.0 {
            return lower(self.job_share, other.job_share, Rule::JobShare);
        }
        ((self.job.since, self.id) < (other.job.since, other.id)).then_some(Rule::Wait)
    }

    pub fn is_ahead_of(&self, other: &Self) -> bool {
        self.ahead_by(other).is_some()
    }
}

/// The jobs that wait, except those that would not fit even an empty cluster.
pub fn waiters(model: &Model) -> Vec<Waiter<'_>> {
    let total = model.total();
    let free = model.free();
    let by_job = model.used();
    let recent = model.recent_shares();
    let mut by_queue = vec![Size::default(); model.queues.len()];
    let mut by_user = BTreeMap::<_, Size>::new();
    for (id, used) in &by_job {
        let job = &model.jobs[id];
        for queue in model.lineage(job.queue) {
            by_queue[queue] = by_queue[queue].plus(*used);
        }
        let sum = by_user.entry((job.queue, job.user)).or_default();
        *sum = sum.plus(*used);
    }

    let waiting = || model.jobs.iter().filter(|(_, job)| job.waiting > 0);
    let is_guaranteed = |queue: QueueIx, job: &Job| {
        let Size([cpus, ..]) = by_queue[queue].plus(job.each.times(job.at_once()));
        cpus <= model.queues[queue].guarantee
    };
    let are_all_guaranteed: Vec<_> = (0..model.queues.len())
        .map(|queue| waiting().all(|(_, job)| job.queue != queue || is_guaranteed(queue, job)))
        .collect();

    let mut waiters = Vec::new();
    for (id, job) in waiting() {
        let mut room = vec![0; model.nodes.len()];
        let mut room_when_empty = 0;
        for (at, node) in model.nodes.iter().enumerate().filter(|(_, node)| job.can_use(node)) {
            room[at] = free[at].holds(job.each);
            room_when_empty += node.size.holds(job.each);
        }
        if room_when_empty < job.at_once() {
            continue;
        }
        let rank = |queue: QueueIx| {
            let beyond = by_queue[queue].minus(Size::cpus(model.queues[queue].guarantee));
            QueueRank {
                queue,
                precedence: model.queues[queue].precedence,
                weighted_share: beyond.share(total) / f64::from(model.queues[queue].weight),
                is_guaranteed: is_guaranteed(queue, job),
                are_all_guaranteed: is_guaranteed(queue, job) && are_all_guaranteed[queue],
            }
        };
        let mut queues: Vec<_> = model.lineage(job.queue).map(rank).collect();
        queues.reverse();
        let user = (job.queue, job.user);
        let user_share = by_user.get(&user).map_or(0.0, |used| used.share(total))
            + recent.get(&user).unwrap_or(&0.0);
        waiters.push(Waiter {
            id: *id,
            job,
            fits: room.iter().sum::<u64>() >= job.at_once(),
            room,
            queues,
            user_share: if model.queues[job.queue].fair_share { user_share } else { 0.0 },
            job_share: by_job.get(id).map_or(0.0, |used| used.share(total)),
        });
    }
    waiters
}
