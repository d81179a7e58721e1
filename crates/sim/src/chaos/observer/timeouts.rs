//! An attempt times out by the timeout that its task was last given.

use std::collections::BTreeMap;

use ganger_api::JobUpdate;
use ganger_controller::Committed;
use ganger_core::{AttemptId, Change, Effect, Fault, Outcome, Start};
use ganger_spec::{JobId, Name, Span};

use super::{Check, Observer, require, starts::spec};
use crate::rig::Label;

#[derive(Default)]
pub(super) struct Timeouts {
    /// The last timeout that was acknowledged for each task.
    updated: BTreeMap<(JobId, Name), Span>,
    /// Each attempt's timeout when it was first told to stop.
    at_stop: BTreeMap<AttemptId, Option<Span>>,
}

impl Timeouts {
    pub fn acknowledged(&mut self, job: JobId, update: &JobUpdate) {
        if let Some((task, timeout)) = update.task.clone().zip(update.timeout) {
            self.updated.insert((job, task), timeout);
        }
    }

    /// An edited file has the say in its tasks' timeouts.
    pub fn forget(&mut self, job: JobId) {
        self.updated.retain(|(other, _), _| *other != job);
    }

    fn of(&self, start: &Start) -> Option<Span> {
        let key = (start.job, start.plan.task_name(start.task).clone());
        self.updated.get(&key).copied().or(spec(start).timeout)
    }
}

impl Observer {
    pub fn check_timeouts(&mut self, committed: &Committed) -> Check {
        for effect in &committed.effects {
            if let Effect::Stop(attempt, _) = effect
                && let Some(life) = self.lives.get(attempt)
            {
                let timeout = self.timeouts.of(&life.start);
                self.timeouts.at_stop.entry(*attempt).or_insert(timeout);
            }
        }
        // An update or a stop may then have been stored unseen.
        if self.has_lost_orders {
            return Ok(());
        }
        for change in &committed.changes {
            let Change::Attempt { job, task, index, number, record } = change else { continue };
            let (Outcome::Failed(Fault::Timeout(limit)) | Outcome::Retried(Fault::Timeout(limit))) =
                record.outcome
            else {
                continue;
            };
            let mut starts = self.lives_of_task(*job, *task).map(|life| &life.start);
            if let Some(start) =
                starts.rfind(|start| (start.index, start.number) == (*index, *number))
                && let Some(given) = self.timeouts.at_stop.get(&start.attempt)
            {
                let label = Label(start);
                require!(*given == Some(limit), "{label} timed out after {limit}, not {given:?}");
            }
        }
        Ok(())
    }
}
