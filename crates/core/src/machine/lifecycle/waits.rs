//! Jobs that wait for other jobs: who hears of what, and giving a job others to wait for.

use std::collections::BTreeSet;

use ganger_spec::{JobCondition, JobId};

use crate::{Awaited, Change, Core, Job};

/// What in a job's life another waits to hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    Start,
    Verdict,
}

/// An open entry of a live job's list. Those about one moment of one job sort together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wait {
    awaited: JobId,
    moment: Moment,
    waiter: JobId,
    position: u32,
}

impl Wait {
    fn new(waiter: JobId, position: u32, entry: &Awaited) -> Self {
        let is_for_start = entry.condition == JobCondition::Dequeued;
        let moment = if is_for_start { Moment::Start } else { Moment::Verdict };
        Self { awaited: entry.job, moment, waiter, position }
    }
}

impl Job {
    /// The job's entries in the core's index of who waits for whom.
    pub(crate) fn waits(&self) -> impl Iterator<Item = Wait> {
        self.awaiting.open().map(|(position, entry)| Wait::new(self.record.id, position, entry))
    }
}

impl Core {
    /// Tells those who wait for the job of its verdict, or of its end.
    pub(super) fn tell_of_verdict(&mut self, id: JobId) {
        self.tell(id, Moment::Start);
        self.tell(id, Moment::Verdict);
    }

    pub(super) fn tell_if_started(&mut self, id: JobId) {
        if !self.awaited.is_empty() && self.jobs[&id].record.run.has_started() {
            self.tell(id, Moment::Start);
        }
    }

    fn tell(&mut self, id: JobId, moment: Moment) {
        let first = Wait { awaited: id, moment, waiter: JobId(0), position: 0 };
        let last = Wait { waiter: JobId(u64::MAX), position: u32::MAX, ..first };
        for wait in self.awaited.range(first..=last).copied().collect::<Vec<_>>() {
            let Wait { waiter, position, .. } = wait;
            let mut awaited = self.jobs[&waiter].awaiting.all()[position as usize].clone();
            awaited.hear_of(&self.jobs[&id].record.run);
            // An alternative that was met just before may have ended this wait too.
            if !awaited.is_decided() || !self.awaited.contains(&wait) {
                continue;
            }
            self.end_wait(wait);
            // The waiter's own record stays as it is, and unsaved, until its wait is over.
            let job = self.jobs.get_mut(&waiter).expect("a waiter is live");
            let needless = job.awaiting.close(position, awaited.clone());
            let run = job.record.run.number;
            let is_over = job.awaiting.is_over();
            for position in needless {
                let entry = &self.jobs[&waiter].awaiting.all()[position as usize];
                self.end_wait(Wait::new(waiter, position, entry));
            }
            self.output.changes.push(Change::Heard { job: waiter, run, position, awaited });
            if is_over {
                self.job_mut(waiter).mark_all_stale();
            }
        }
    }

    fn end_wait(&mut self, wait: Wait) {
        self.awaited.remove(&wait);
        let waits_for = |moment| {
            let first = Wait { moment, position: 0, ..wait };
            self.awaited.range(first..=Wait { position: u32::MAX, ..first }).next().is_some()
        };
        // A list may name one job twice, with two conditions.
        if !waits_for(Moment::Start) && !waits_for(Moment::Verdict) {
            self.end_loan(wait.waiter, wait.awaited);
        }
    }

    /// The one of `entries` through which the job would come to wait for itself.
    pub(super) fn find_cycle(&self, id: JobId, entries: &[Awaited]) -> Option<JobId> {
        let mut seen = BTreeSet::new();
        for entry in entries {
            if entry.job == id {
                return Some(id);
            }
            let mut to_visit = if entry.is_decided() { Vec::new() } else { vec![entry.job] };
            while let Some(other) = to_visit.pop() {
                if other == id {
                    return Some(entry.job);
                }
                if seen.insert(other)
                    && let Some(other) = self.job(other)
                {
                    to_visit.extend(other.waits().map(|wait| wait.awaited));
                }
            }
        }
        None
    }

    /// Gives the job another list. Its open entries must be of live jobs, and make no cycle.
    pub(super) fn replace_awaited(&mut self, id: JobId, all: Vec<Awaited>) {
        for wait in self.jobs[&id].waits().collect::<Vec<_>>() {
            self.end_wait(wait);
        }
        self.forget_loan(id);
        let job = self.job_mut(id);
        let replaced = std::mem::replace(&mut job.record.run.awaits, all.len() as u32);
        let run = job.record.run.number;
        job.record.is_after_updated = true;
        job.set_awaited(all.clone());
        self.awaited.extend(self.jobs[&id].waits());
        self.output.changes.push(Change::AwaitsInstead { job: id, run, all, replaced });
    }
}
