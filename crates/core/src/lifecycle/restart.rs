//! Restarting a job, a task or a partition: all of it stops, and only then does any run again.

use std::sync::Arc;

use ganger_spec::{Action, JobId, Role, Span, TaskIx};

use crate::{
    Core, Job, Parked, ParkedUntil, StopCause, Tries,
    steering::{Alarm, Incident, Restarting},
};

const ALL: std::ops::Range<u32> = 0..u32::MAX;
/// Restarts after the first wait 1s, doubling up to this, so that none can spin.
const LONGEST_PAUSE: Span = Span::secs(60);

impl Core {
    pub(super) fn begin_restart(&mut self, id: JobId, incident: &Incident) {
        let now = self.now;
        let job = self.job_mut(id);
        let size = match incident.policy.action {
            Action::RestartReplica => Some(1),
            Action::RestartPartition => job.plan.task(incident.task).partition_size,
            _ => None,
        };
        let indexes = size.zip(incident.index).map_or(ALL, |(size, index)| {
            let first = index / size * size;
            first..first.saturating_add(size)
        });
        let doublings = job.steering().restarts.checked_sub(2);
        let pause = doublings.map(|it| Span::secs(1 << it.min(10)).min(LONGEST_PAUSE));
        let restarting = Restarting {
            task: Some(incident.task).filter(|_| incident.policy.action != Action::RestartJob),
            indexes,
            not_before: pause.map(|pause| now + pause),
        };
        let steering = &mut job.record.run.steering;
        steering.alarms.retain(|Alarm { incident, .. }| {
            let is_within = incident.index.is_some() || restarting.indexes == ALL;
            !(is_within && restarting.covers(incident.task, incident.index.unwrap_or(0)))
        });
        steering.restarting.push(restarting.clone());
        job.mark_all_stale();
        let plan = Arc::clone(&job.plan);
        self.stop_attempts(id, StopCause::Restarted, None, |task, index| {
            plan.task(task).role() == Role::Main && restarting.covers(task, index)
        });
    }

    /// Lets the replicas of one restart run again, if all of them are gone. Says whether it did.
    pub(super) fn finish_restart(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let is_quiet = |restarting: &Restarting| {
            let mut allocations =
                self.allocations_of(job).filter(|it| job.plan.task(it.task).role() == Role::Main);
            restarting.not_before.is_none()
                && !allocations.any(|allocation| {
                    allocation.live().any(|it| restarting.covers(allocation.task, it.index))
                })
        };
        let Some(position) = job.steering().restarting.iter().position(is_quiet) else {
            return false;
        };
        let job = self.job_mut(id);
        let restarting = job.record.run.steering.restarting.remove(position);
        let plan = Arc::clone(&job.plan);
        let tasks = plan.tasks().filter(|task| restarting.task.is_none_or(|own| own == *task));
        let tasks: Vec<_> = tasks.filter(|task| plan.task(*task).role() == Role::Main).collect();
        let revived: usize = tasks.iter().map(|task| job.revive(*task, &restarting)).sum();
        tasks.iter().for_each(|task| job.mend_gang(*task));
        job.mark_all_stale();
        if revived > 0 {
            // Its room was sized for the work that was left.
            if job.hold.is_some() {
                self.displace(id);
            }
            self.job_mut(id).derive();
            self.size_up(id);
        }
        true
    }
}

impl Job {
    /// Gives the task's replicas a fresh start. Returns how many of them had ended.
    fn revive(&mut self, task: TaskIx, restarting: &Restarting) -> usize {
        if self.task_record(task).called_off {
            return 0;
        }
        let plan = Arc::clone(&self.plan);
        let parked = self.tasks[task.at()].parked.range(restarting.indexes.clone());
        let parked: Vec<_> = parked.map(|(index, parked)| (*index, *parked)).collect();
        let mut revived = Vec::new();
        for (index, Parked { tries, until }) in parked {
            match until {
                ParkedUntil::Forever => continue,
                ParkedUntil::Restart { succeeded } => {
                    let record = self.task_record_mut(task);
                    *if succeeded { &mut record.succeeded } else { &mut record.failed } -= 1;
                    let run = &mut self.record.run;
                    run.failure_count -= u32::from(!succeeded && !plan.task(task).allow_failure);
                    run.steering.tally(&plan, (task, index), succeeded, -1);
                    revived.push(index);
                }
                ParkedUntil::Room | ParkedUntil::Time(_) => {}
            }
            let tries = Tries { failures: 0, ..tries };
            self.park(task, index, Parked { tries, until: ParkedUntil::Room });
        }
        let is_revived = |index: &u32| revived.binary_search(index).is_ok();
        self.record.run.failures.retain(|it| it.task != task || !is_revived(&it.index));
        let record = self.task_record_mut(task);
        record.first_failure.take_if(|failure| is_revived(&failure.index));
        record.failed_to_start &= record.failed > 0;
        record.shared_failures = 0;
        if restarting.indexes == ALL {
            record.started = None;
        }
        revived.len()
    }

    fn mend_gang(&mut self, task: TaskIx) {
        let plan = Arc::clone(&self.plan);
        let members = plan.gang(task).filter(|_| self.task_record(task).gang_is_broken);
        let members = members.unwrap_or_default();
        if members.iter().all(|member| self.task_record(*member).failed == 0) {
            members.iter().for_each(|member| self.task_record_mut(*member).gang_is_broken = false);
        }
    }
}
