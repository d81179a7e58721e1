//! Jobs of one owner that share a concurrency key take turns.
//!
//! A job that is under way holds a turn, which its record says. The turns that are left are offered
//! to the oldest jobs that nothing else holds back, and only those ask the scheduler for room. Offers
//! are derived, so one that has not been taken up passes to an older job that has become free to run.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Concurrency, JobId, Name};

use crate::{
    Core, Job, JobState,
    invariant::{Checked, same},
};

/// The line of each owner and key. None is empty.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Lines(BTreeMap<(Name, String), Line>);

/// The jobs of one key that have a turn or want one. A change costs the logarithm of their number,
/// for each job that it gives an offer to or takes one from.
#[derive(Debug, Default, PartialEq)]
struct Line {
    holders: BTreeSet<JobId>,
    /// The oldest of the jobs that want a turn, with their limits: as many as could all start, in any
    /// order, without one of them exceeding its own.
    offered: BTreeMap<JobId, u32>,
    offered_by_limit: BTreeSet<(u32, JobId)>,
    /// The rest of them.
    waiting: BTreeMap<JobId, u32>,
}

/// What a job has to do with its line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Interest {
    Holds,
    Wants { limit: u32 },
    Absent,
}

impl Lines {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns whether each job has a turn or an offer now, for this one and all that it has affected.
    fn set(&mut self, key: (Name, String), id: JobId, interest: Interest) -> Vec<(JobId, bool)> {
        let mut line = self.0.remove(&key).unwrap_or_default();
        line.remove(id);
        line.insert(id, interest);
        let mut affected = line.balance();
        affected.push(id);
        let has_turn = |id| line.holders.contains(&id) || line.offered.contains_key(&id);
        let turns = affected.into_iter().map(|id| (id, has_turn(id))).collect();
        if !line.holders.is_empty() || !line.offered.is_empty() {
            self.0.insert(key, line);
        }
        turns
    }
}

impl Line {
    fn remove(&mut self, id: JobId) {
        self.holders.remove(&id);
        self.waiting.remove(&id);
        if let Some(limit) = self.offered.remove(&id) {
            self.offered_by_limit.remove(&(limit, id));
        }
    }

    fn insert(&mut self, id: JobId, interest: Interest) {
        match interest {
            Interest::Holds => {
                self.holders.insert(id);
            }
            Interest::Wants { limit } if self.offered.range(id..).next().is_some() => {
                self.offer(id, limit);
            }
            Interest::Wants { limit } => {
                self.waiting.insert(id, limit);
            }
            Interest::Absent => {}
        }
    }

    fn offer(&mut self, id: JobId, limit: u32) {
        self.offered.insert(id, limit);
        self.offered_by_limit.insert((limit, id));
    }

    fn turns_given(&self) -> u32 {
        (self.holders.len() + self.offered.len()) as u32
    }

    fn lowest_offered_limit(&self) -> u32 {
        self.offered_by_limit.first().map_or(u32::MAX, |(limit, _)| *limit)
    }

    /// Takes back the offers that are too many, and makes those that are due. Returns whose they are.
    fn balance(&mut self) -> Vec<JobId> {
        let mut moved = Vec::new();
        while self.turns_given() > self.lowest_offered_limit()
            && let Some((id, limit)) = self.offered.pop_last()
        {
            self.offered_by_limit.remove(&(limit, id));
            self.waiting.insert(id, limit);
            moved.push(id);
        }
        while let Some((&id, &limit)) = self.waiting.first_key_value()
            && self.turns_given() < limit.min(self.lowest_offered_limit())
        {
            self.waiting.remove(&id);
            self.offer(id, limit);
            moved.push(id);
        }
        moved
    }
}

impl Job {
    fn line_key(&self) -> Option<(Name, String)> {
        let concurrency = self.record.concurrency.as_ref()?;
        Some((self.record.owner.clone(), concurrency.key.clone()))
    }

    fn interest(&self) -> Interest {
        let run = &self.record.run;
        let Some(concurrency) = &*self.record.concurrency else { return Interest::Absent };
        let is_set_aside =
            run.suspended || run.not_before.is_some() || self.first_awaited().is_some();
        // A job keeps its turn from one task to the next, and while it waits to retry.
        let is_under_way = run.started.is_some() && !run.is_requeued && !is_set_aside;
        if run.ended.is_some() {
            Interest::Absent
        } else if !self.allocations.is_empty() || (run.holds_turn && is_under_way) {
            Interest::Holds
        } else if is_set_aside || self.freeze.is_some() || run.verdict.is_some() {
            Interest::Absent
        } else {
            Interest::Wants { limit: concurrency.limit.get() }
        }
    }
}

impl Core {
    /// Brings the job's place in its line up to date. Returns whether that has changed what the job
    /// itself may start.
    pub(super) fn review_turn(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let Some(key) = job.line_key() else { return false };
        let (interest, lacked_turn) = (job.interest(), job.lacks_turn);
        let holds_turn = interest == Interest::Holds;
        if job.record.run.holds_turn != holds_turn {
            self.job_mut(id).record.run.holds_turn = holds_turn;
        }
        // A job that has run, and must wait for another turn, is pending again.
        if !holds_turn && self.jobs[&id].record.run.state() == JobState::Running {
            self.job_mut(id).record.run.is_requeued = true;
        }
        self.set_interest(key, id, interest);
        self.jobs[&id].lacks_turn != lacked_turn
    }

    fn set_interest(&mut self, key: (Name, String), id: JobId, interest: Interest) {
        for (id, has_turn) in self.lines.set(key, id, interest) {
            let job = self.jobs.get_mut(&id).expect("a job in a line is live");
            if job.lacks_turn == has_turn {
                job.lacks_turn = !has_turn;
                job.mark_all_stale();
                self.unsettled.insert(id);
            }
        }
    }

    /// What runs goes on, even beyond the limit.
    pub(super) fn set_concurrency(&mut self, id: JobId, concurrency: Concurrency) {
        if let Some(old) = self.jobs[&id].line_key().filter(|(_, key)| *key != concurrency.key) {
            self.set_interest(old, id, Interest::Absent);
            self.job_mut(id).record.run.holds_turn = false;
        }
        *self.job_mut(id).record.concurrency = Some(concurrency);
        self.review_turn(id);
    }

    pub(crate) fn check_lines(&self) -> Checked {
        let mut lines = Lines::default();
        let mut turns = BTreeMap::new();
        for (&id, job) in &self.jobs {
            let holds_turn = job.interest() == Interest::Holds;
            same(format_args!("job {id} holds a turn"), job.record.run.holds_turn, holds_turn)?;
            if let Some(key) = job.line_key() {
                turns.extend(lines.set(key, id, job.interest()));
            }
        }
        for (id, job) in &self.jobs {
            let lacks_turn = turns.get(id) == Some(&false);
            same(format_args!("job {id} lacks a turn"), job.lacks_turn, lacks_turn)?;
        }
        same("the lines of concurrency keys", &self.lines, &lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(lines: &mut Lines, id: u64, interest: Interest) -> Vec<(u64, bool)> {
        let turns = lines.set((Name::resembling("ann"), "key".into()), JobId(id), interest);
        let turns = turns.into_iter().map(|(id, has_turn)| (id.0, has_turn));
        Vec::from_iter(BTreeMap::from_iter(turns))
    }

    #[test]
    fn a_change_in_a_long_line_affects_one_other_job() {
        let mut lines = Lines::default();
        let wants = Interest::Wants { limit: 100 };
        for id in 2..=10_000 {
            assert_eq!(set(&mut lines, id, wants), [(id, id <= 101)]);
        }
        assert_eq!(set(&mut lines, 1, wants), [(1, true), (101, false)]);
        for id in 1..=9_900 {
            assert_eq!(set(&mut lines, id, Interest::Holds), [(id, true)]);
            assert_eq!(set(&mut lines, id, Interest::Absent), [(id, false), (id + 100, true)]);
        }
    }

    #[test]
    fn no_offer_lets_a_job_start_beyond_its_own_limit() {
        let mut lines = Lines::default();
        assert_eq!(set(&mut lines, 1, Interest::Wants { limit: 1 }), [(1, true)]);
        assert_eq!(set(&mut lines, 2, Interest::Wants { limit: 2 }), [(2, false)]);
        assert_eq!(set(&mut lines, 1, Interest::Holds), [(1, true), (2, true)]);
    }
}
