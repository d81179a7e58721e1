//! How long work has taken before: by sweep item, by task and by user.

use std::collections::BTreeSet;

use ganger_spec::{Span, TaskIx};
use rustc_hash::FxHashMap;

use crate::{
    Change, DurationEstimate, Job, JobRecord, PendingReplicas, Plan, Time,
    collections::Changed,
    invariant::{Checked, same},
    scheduler::Length,
};

/// Beyond this many, the entry that was updated longest ago is dropped.
const MOST_ENTRIES: usize = 20_000;
/// The items of a larger sweep are not remembered, since they would push everything else out.
const LARGEST_SWEEP: u32 = 5000;
/// The length of a task in a path when nothing is known of it.
const UNKNOWN: Span = Span::secs(1);
/// A task that has never run is ordered as if it took this many times its user's mean, unless its
/// limit suggests less. A geometric mean lies well below the longer runs that go into it.
const NEW_TASK_FACTOR: u64 = 4;

/// The estimates, each under a hash of the user, the task or the item that it is for.
#[derive(Debug, Default)]
pub(crate) struct Durations {
    entries: FxHashMap<u64, DurationEstimate>,
    /// Each key once, with a time at which it was updated. That need not be the latest.
    by_age: BTreeSet<(Time, u64)>,
    unsaved: Changed<u64>,
}

/// FNV-1a. Keys are stored, so the hash must never change.
fn hash<'a>(seed: u64, words: impl IntoIterator<Item = &'a str>) -> u64 {
    let bytes = words.into_iter().flat_map(|word| word.bytes().chain([0]));
    bytes.fold(seed, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

fn user_key(job: &JobRecord) -> u64 {
    hash(0xcbf2_9ce4_8422_2325, [job.owner.as_str()])
}

/// The command counts too, since every `ganger run -- python ...` has the same names.
fn task_key(job: &JobRecord, plan: &Plan, task: TaskIx) -> u64 {
    let names = [job.name.as_str(), plan.task_name(task).as_str()];
    hash(user_key(job), names.into_iter().chain(plan.fingerprint(task)))
}

fn item_key(task_key: u64, plan: &Plan, task: TaskIx, index: u32) -> Option<u64> {
    if plan.lowered(task).replicas > LARGEST_SWEEP {
        return None;
    }
    let mut words = plan.item_fingerprint(task, index).peekable();
    words.peek()?;
    Some(hash(task_key, words))
}

pub(super) fn geometric_mean(one: Span, other: Span) -> Span {
    Span::micros((u128::from(one.as_micros()) * u128::from(other.as_micros())).isqrt() as u64)
}

impl Durations {
    pub fn restore(&mut self, key: u64, estimate: DurationEstimate) {
        if self.entries.insert(key, estimate).is_none() {
            self.by_age.insert((estimate.updated, key));
        }
    }

    fn drop_oldest(&mut self) {
        loop {
            let (listed, key) = self.by_age.pop_first().expect("an age for each entry");
            let updated = self.entries[&key].updated;
            if updated <= listed {
                self.entries.remove(&key);
                return self.unsaved.insert(key);
            }
            self.by_age.insert((updated, key));
        }
    }

    fn typical(&self, key: u64) -> Option<Span> {
        self.entries.get(&key).map(|estimate| estimate.typical)
    }

    /// Learns from an attempt that succeeded. No other says how long the work takes.
    pub fn learn(&mut self, job: &mut Job, task: TaskIx, index: u32, took: Span, now: Time) {
        let took = took.max(Span::millis(1));
        let of_task = job.tasks[task.at()].duration_key;
        for key in [user_key(&job.record), of_task]
            .into_iter()
            .chain(item_key(of_task, &job.plan, task, index))
        {
            let typical = self.typical(key).map_or(took, |before| geometric_mean(before, took));
            self.restore(key, DurationEstimate { typical, updated: now });
            self.unsaved.insert(key);
        }
        job.tasks[task.at()].typical = self.typical(of_task);
        while self.entries.len() > MOST_ENTRIES {
            self.drop_oldest();
        }
    }

    /// Tells a job, before anything is derived, how long its tasks and paths are likely to be.
    pub fn inform(&self, job: &mut Job) {
        job.booking.users_typical = self.typical(user_key(&job.record));
        let plan = std::sync::Arc::clone(&job.plan);
        for &task in plan.graph.order().iter().rev() {
            let key = task_key(&job.record, &plan, task);
            job.tasks[task.at()].duration_key = key;
            job.tasks[task.at()].typical = self.typical(key);
            let after =
                plan.graph.dependants(task).iter().map(|edge| job.tasks[edge.task.at()].path).max();
            job.tasks[task.at()].path =
                job.expected(task).unwrap_or(UNKNOWN) + after.unwrap_or_default();
        }
    }

    /// The task's replicas with the longest items first, if any item is known. Items never seen
    /// count as typical for the task.
    pub fn longest_first(
        &self,
        job: &JobRecord,
        plan: &Plan,
        task: TaskIx,
    ) -> Option<PendingReplicas> {
        let of_task = task_key(job, plan, task);
        let typical = self.typical(of_task)?;
        // Only the items of a sweep have lengths of their own.
        item_key(of_task, plan, task, 0)?;
        let mut order: Vec<u32> = (0..plan.lowered(task).replicas).collect();
        let expected = |index: &u32| self.typical(item_key(of_task, plan, task, *index)?);
        // Lengths are compared to the second, so that noise does not shuffle short items.
        order.sort_by_cached_key(|index| {
            std::cmp::Reverse(expected(index).unwrap_or(typical).as_micros() / 1_000_000)
        });
        (!order.is_sorted()).then(|| PendingReplicas::in_order(order))
    }

    pub fn check_invariants(&self) -> Checked {
        let mut listed: Vec<_> = self.by_age.iter().map(|(_, key)| key).collect();
        listed.sort_unstable();
        let mut keys: Vec<_> = self.entries.keys().collect();
        keys.sort_unstable();
        same("the estimates by age", listed, keys)
    }

    pub fn save(&mut self, changes: &mut Vec<Change>) {
        let unsaved = self.unsaved.take().into_iter();
        changes.extend(
            unsaved.map(|key| Change::DurationEstimate(key, self.entries.get(&key).copied())),
        );
    }
}

impl Job {
    /// The longest that an attempt of the task is allowed.
    pub(crate) fn limit(&self, task: TaskIx) -> Option<Span> {
        self.task_timeout(task).into_iter().chain(self.timeout()).min()
    }

    /// The best guess at an attempt's length: the task's own past; or else its limit, drawn
    /// toward what its user's work usually takes.
    pub(crate) fn expected(&self, task: TaskIx) -> Option<Span> {
        let limit = self.limit(task);
        let users = self.booking.users_typical;
        let guess = match (self.tasks[task.at()].typical, limit) {
            (Some(typical), _) => typical,
            (None, Some(limit)) => geometric_mean(limit, users.unwrap_or(limit)),
            (None, None) => users?,
        };
        Some(guess.min(limit.unwrap_or(guess)))
    }

    /// The length of the job's longest path, as it counts for the job's place in its queue.
    pub(super) fn length_for_order(&self) -> Span {
        let graph = &self.plan.graph;
        let mut paths = vec![Span::ZERO; self.tasks.len()];
        for &task in graph.order().iter().rev() {
            let after = graph.dependants(task).iter().map(|edge| paths[edge.task.at()]).max();
            paths[task.at()] = self.task_length_for_order(task) + after.unwrap_or_default();
        }
        paths.into_iter().max().unwrap_or_default()
    }

    /// Only the past counts against a task. A limit can shorten this and never lengthen it, or
    /// users would learn to state none.
    fn task_length_for_order(&self, task: TaskIx) -> Span {
        let by_user = self.booking.users_typical.map(|typical| typical.times(NEW_TASK_FACTOR));
        let by_past = self.tasks[task.at()].typical.or(by_user).unwrap_or_default();
        match self.limit(task).and(self.expected(task)) {
            Some(by_limit) => by_past.min(by_limit),
            None => by_past,
        }
    }

    /// The lengths to rely on when the task would start ahead of an earlier waiter. A user's other
    /// work is too weak a ground for that.
    pub(super) fn length(&self, task: TaskIx) -> Length {
        let limit = self.limit(task);
        let typical = self.tasks[task.at()].typical;
        Length {
            likely: limit.or(typical).and(self.expected(task)),
            at_most: limit.into_iter().chain(typical.map(|typical| typical.times(2))).min(),
        }
    }
}
