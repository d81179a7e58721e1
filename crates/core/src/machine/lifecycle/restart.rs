//! Restarting a job, a task or a partition: all of it stops, and only then does any run again.

use std::{ops::Range, sync::Arc};

use ganger_spec::{JobId, Role, Span, TaskIx};

use crate::{
    Core, Job, Parked, ParkedUntil, StopCause, Tries,
    records::{DelayedPolicy, Restarting},
    rules::Extent,
};

const ALL: Range<u32> = 0..u32::MAX;

/// Restarts after the first wait 1s, doubling up to this, so that none can spin.
const LONGEST_PAUSE: Span = Span::secs(60);

impl Core {
    /// Stops what the restart covers, around the task or the replica that caused it.
    pub(super) fn begin_restart(
        &mut self,
        id: JobId,
        extent: Extent,
        task: TaskIx,
        index: Option<u32>,
    ) {
        let now = self.now;
        let job = self.job_mut(id);
        let indexes = match (extent, index) {
            (Extent::Replica(_), Some(index)) => partition_of(index, 1),
            (Extent::Partition(size), Some(index)) => partition_of(index, size),
            _ => ALL,
        };
        let state = job.policy_state_mut();
        let doublings = state.restarts.checked_sub(2);
        let pause =
            doublings.map(|doublings| Span::secs(1 << doublings.min(10)).min(LONGEST_PAUSE));
        let restarting = Restarting {
            task: if extent == Extent::Job { None } else { Some(task) },
            indexes,
            not_before: pause.map(|pause| now + pause),
        };
        // The restart answers whatever the delayed policies within it had matched.
        state.delayed.retain(|DelayedPolicy { incident, .. }| match incident.index {
            Some(index) => !restarting.covers(incident.task, index),
            None => !(restarting.indexes == ALL && restarting.covers_task(incident.task)),
        });
        state.restarting.push(restarting.clone());
        job.mark_all_stale();
        let plan = Arc::clone(&job.plan);
        self.stop_attempts(id, StopCause::Restarted, None, |task, index| {
            plan.role(task) == Role::Main && restarting.covers(task, index)
        });
    }

    /// Lets the replicas of one restart run again, if all of them are gone. Returns whether it did.
    pub(super) fn finish_restart(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let is_quiet = |restarting: &Restarting| {
            restarting.not_before.is_none()
                && !self.allocations_of(job).any(|allocation| {
                    job.plan.role(allocation.task) == Role::Main
                        && allocation
                            .live()
                            .any(|attempt| restarting.covers(allocation.task, attempt.index))
                })
        };
        let Some(position) = job.policy_state().restarting.iter().position(is_quiet) else {
            return false;
        };
        let job = self.job_mut(id);
        let restarting = job.policy_state_mut().restarting.remove(position);
        let is_covered =
            |task: &TaskIx| restarting.covers_task(*task) && job.plan.role(*task) == Role::Main;
        let tasks: Vec<_> = job.plan.tasks().filter(is_covered).collect();
        let mut had_ended = 0;
        for &task in &tasks {
            had_ended += job.reset_replicas(task, &restarting.indexes);
        }
        for &task in &tasks {
            job.mend_gang(task);
        }
        job.mark_all_stale();
        if had_ended > 0 {
            // The job's hold and its defaults were sized for the work that was left.
            if job.hold.is_some() {
                self.displace(id);
            }
            self.job_mut(id).derive();
            self.size_up(id);
        }
        true
    }
}

fn partition_of(index: u32, size: u32) -> Range<u32> {
    let first = index / size * size;
    first..first.saturating_add(size)
}

impl Job {
    /// Gives these replicas of the task a fresh start. Returns how many of them had ended.
    fn reset_replicas(&mut self, task: TaskIx, indexes: &Range<u32>) -> usize {
        if self.task_record(task).called_off {
            return 0;
        }
        let parked = self.tasks[task.at()].parked.range(indexes.clone());
        let parked: Vec<_> = parked.map(|(index, parked)| (*index, *parked)).collect();
        let mut ended = Vec::new();
        for (index, Parked { tries, until }) in parked {
            match until {
                ParkedUntil::Forever | ParkedUntil::GivenUp | ParkedUntil::Removed => continue,
                ParkedUntil::Restart { succeeded } => {
                    self.uncount_end(task, index, succeeded);
                    ended.push(index);
                }
                ParkedUntil::Room | ParkedUntil::Time(_) => {}
            }
            let tries = Tries { failures: 0, ..tries };
            self.park(task, index, Parked { tries, until: ParkedUntil::Room });
        }
        self.forget_failures(task, |index| ended.binary_search(&index).is_ok());
        let record = self.task_record_mut(task);
        record.shared_failures = 0;
        if *indexes == ALL {
            record.started = None;
        }
        ended.len()
    }

    /// Drops what is kept of the failures of these replicas, whose ends count no longer.
    pub(super) fn forget_failures(&mut self, task: TaskIx, which: impl Fn(u32) -> bool) {
        self.record.run.failures.retain(|failure| failure.task != task || !which(failure.index));
        let record = self.task_record_mut(task);
        record.first_failure.take_if(|failure| which(failure.index));
        record.failed_to_start &= record.failed > 0;
    }

    pub(super) fn uncount_end(&mut self, task: TaskIx, index: u32, succeeded: bool) {
        if succeeded {
            self.task_record_mut(task).succeeded -= 1;
        } else {
            self.task_record_mut(task).failed -= 1;
            if !self.plan.failure_rules(task).tolerates_all_failures() {
                self.record.run.failure_count -= 1;
            }
        }
        for tally in
            self.plan.success.tallies_of(&mut self.record.run.policy_state.tallies, task, index)
        {
            *tally.count_mut(succeeded) -= 1;
        }
    }

    /// Lets a broken gang start again, once none of its replicas counts as failed.
    fn mend_gang(&mut self, task: TaskIx) {
        if !self.task_record(task).gang_is_broken {
            return;
        }
        let plan = Arc::clone(&self.plan);
        let members = plan.gang(task).unwrap_or_default();
        if members.iter().all(|member| self.task_record(*member).failed == 0) {
            for member in members {
                self.task_record_mut(*member).gang_is_broken = false;
            }
        }
    }
}
