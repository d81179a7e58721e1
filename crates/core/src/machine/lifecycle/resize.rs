//! Changing how many replicas a job's tasks have, while it runs.
//!
//! The job gets a new plan. Replicas that both plans have go on as they were. The highest indexes
//! are the ones to go: their attempts are stopped, and what they had come to counts no longer. A
//! replica that comes back starts afresh.

use std::sync::Arc;

use ganger_spec::{JobId, TaskIx};

use super::outcome::keep_failure;
use crate::{
    Allocation, Cause, Change, Core, Effect, EventKind, FailedReplica, Fault, Job, Parked,
    ParkedUntil, PendingReplicas, Plan, Refusal, ReleaseState, StopCause, Time, Tries, Verdict,
    plan::Sizing,
};

/// Why a job is not resized.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ResizeError {
    #[error(transparent)]
    State(#[from] Refusal),
    #[error("its size is fixed")]
    Fixed,
    #[error("it would have other tasks")]
    OtherTasks,
    #[error("a member of its gang has failed for good")]
    GangBroken,
    #[error("a task would grow whose end another has counted on")]
    Reopens,
    #[error("at that size {0}")]
    NoRoom(Box<Cause>),
}

impl Core {
    /// Replaces the job's plan by one from [`Plan::resized`], in which only the numbers of replicas
    /// differ, and what follows from those.
    pub fn resize(&mut self, now: Time, id: JobId, plan: Arc<Plan>) -> Result<(), ResizeError> {
        self.now = now;
        self.settle();
        self.job(id).ok_or(Refusal::Ended)?.check_resize(&plan)?;
        self.check_fit(&plan, &[])
            .map_err(|cause| ResizeError::NoRoom(cause.without_shrink_hint().into()))?;

        let old = Arc::clone(&self.jobs[&id].plan);
        self.output.changes.push(Change::Resized(id, Arc::clone(&plan)));
        for task in plan.tasks().filter(|task| plan.replicas(*task) != old.replicas(*task)) {
            let words = format!("replicas set to {}", plan.replicas(task));
            self.emit(id, Some(task), EventKind::Updated(words));
        }
        let were_settled =
            Vec::from_iter(self.jobs[&id].tasks.iter().map(|task| task.is_settled()));
        let hold = self.jobs[&id].idle_part_of_hold();
        self.take_plan(id, &plan);
        self.refit_hold(id, hold);
        self.stop_attempts(id, StopCause::Removed, None, |task, index| {
            index >= plan.replicas(task)
        });
        self.output.effects.extend(self.jobs[&id].resize_effect());

        // A task ends if all its replicas that had not ended are taken away.
        let job = &self.jobs[&id];
        let has_settled =
            |task: &TaskIx| job.tasks[task.at()].is_settled() && !were_settled[task.at()];
        let settled: Vec<_> = plan.tasks().filter(has_settled).collect();
        self.apply_task_policies(id, &settled);
        self.settle();
        Ok(())
    }

    /// Brings the job's records, and all that is derived from them, into line with the plan.
    fn take_plan(&mut self, id: JobId, plan: &Arc<Plan>) {
        let mut surplus = vec![0; plan.task_count()];
        for allocation in self.allocations_of(&self.jobs[&id]) {
            let replicas = plan.replicas(allocation.task);
            let attempts = allocation.live().filter(|attempt| attempt.index >= replicas);
            surplus[allocation.task.at()] += attempts.count() as u32;
        }
        let job = self.job_mut(id);
        for task in plan.tasks() {
            let replicas = plan.replicas(task);
            job.remove_parked(task, replicas);
            job.bring_back(task, replicas);
            job.task_mut(task).pending = PendingReplicas::all(replicas);
            job.task_record_mut(task).replicas = replicas + surplus[task.at()];
        }
        job.replan(Arc::clone(plan));
        job.recount_tallies();
        job.record.run.claim = None;
        job.record.run.is_requeued |= plan.is_empty();

        let job = self.jobs.get_mut(&id).expect("a live job");
        self.durations.inform(job);
        job.derive();
        // A lease says which gang it is in.
        for &allocation in self.jobs[&id].allocations.clone().iter() {
            let lease = self.lease_for(&self.allocations[&allocation]);
            self.scheduler.release(allocation, self.now);
            self.scheduler.occupy(allocation, lease, self.now);
        }
        self.minding_nodes.remove(&id);
        self.size_up(id);
    }

    /// Whether the allocation was to join a resized job that ran already. Such a job goes on as it
    /// is if the start is turned down.
    pub(super) fn is_latecomer(&self, allocation: &Allocation) -> bool {
        let job = &self.jobs[&allocation.job];
        let ran_before = |other: &Allocation| {
            other.opened < allocation.opened
                && other.live().any(|attempt| attempt.started.is_some())
        };
        job.plan.sizing == Sizing::Resized && self.allocations_of(job).any(ran_before)
    }

    /// Fails the job for a replica that was taken away and would not end. It counts in no task, but
    /// no job succeeds that has left a process behind.
    pub(super) fn abandon_surplus(
        &mut self,
        id: JobId,
        task: TaskIx,
        index: u32,
        tries: Tries,
        fault: Fault,
    ) {
        let job = self.job_mut(id);
        job.drop_surplus(task, index, tries);
        let label = job.label(task, index);
        let failure =
            FailedReplica { task, index, label, attempt: tries.attempts, fault, tolerated: false };
        keep_failure(&mut job.record.run.failures, &failure);
        let cause = Cause::Failure(Box::new(failure.clone()));
        self.emit(id, Some(task), EventKind::AttemptFailed { failure, retry_in: None });
        if self.jobs[&id].record.run.verdict.is_none() {
            self.decide(id, Verdict::Failed, cause);
        } else {
            self.job_mut(id).deny_success(Verdict::Failed, cause);
        }
    }
}

impl Job {
    fn check_resize(&self, plan: &Plan) -> Result<(), ResizeError> {
        let run = &self.record.run;
        let is_same = |task| plan.task_name(task) == self.plan.task_name(task);
        let is_abandoned = |failure: &FailedReplica| matches!(failure.fault, Fault::Abandoned(_));
        if run.verdict.is_some() || self.has_met_quota() {
            Err(Refusal::Finishing.into())
        } else if !self.plan.is_resizable() || plan.sizing != Sizing::Resized || run.number > 1 {
            // A retry does not remember how each replica ended in the run before.
            Err(ResizeError::Fixed)
        } else if plan.task_count() != self.plan.task_count() || !plan.tasks().all(is_same) {
            Err(ResizeError::OtherTasks)
        } else if run.failures.iter().any(is_abandoned) {
            Err(Refusal::Stuck.into())
        } else if self.tasks.iter().any(|task| task.record.gang_is_broken) {
            Err(ResizeError::GangBroken)
        } else if self.would_undo_an_end(plan) {
            Err(ResizeError::Reopens)
        } else {
            Ok(())
        }
    }

    /// Those who waited for that end would wait again, in room that the task may need.
    fn would_undo_an_end(&self, plan: &Plan) -> bool {
        plan.tasks().flat_map(|task| plan.graph.needs(task)).any(|edge| {
            !edge.condition.runs_alongside()
                && self.tasks[edge.task.at()].is_settled()
                && plan.replicas(edge.task) > self.plan.replicas(edge.task)
        })
    }

    /// Tells the engine of the plan, if it may have made something from an earlier one.
    pub(crate) fn resize_effect(&self) -> Option<Effect> {
        let is_due = self.plan.sizing == Sizing::Resized
            && self.record.run.release == Some(ReleaseState::Held);
        is_due.then(|| Effect::Resized { job: self.record.id, plan: Arc::clone(&self.plan) })
    }

    /// Takes away the task's parked replicas from this index on.
    fn remove_parked(&mut self, task: TaskIx, from: u32) {
        let parked = self.tasks[task.at()].parked.range(from..);
        let parked: Vec<_> = parked.map(|(index, parked)| (*index, *parked)).collect();
        for (index, Parked { tries, until }) in parked {
            match until {
                ParkedUntil::Removed => continue,
                ParkedUntil::Restart { succeeded } => self.uncount_end(task, index, succeeded),
                ParkedUntil::GivenUp => self.uncount_end(task, index, false),
                ParkedUntil::Forever => self.task_record_mut(task).cancelled -= 1,
                ParkedUntil::Room | ParkedUntil::Time(_) => {}
            }
            if index < self.task_record(task).cursor {
                self.park_removed(task, index, tries);
            } else {
                // It was cancelled before its turn, and the cursor will reach it if it comes back.
                self.unpark(task, index);
            }
        }
        self.forget_failures(task, |index| index >= from);
    }

    /// Lets the task's replicas below this index run again, if they had been taken away.
    fn bring_back(&mut self, task: TaskIx, below: u32) {
        let parked = self.tasks[task.at()].parked.range(..below);
        let removed = parked.filter(|(_, parked)| parked.until == ParkedUntil::Removed);
        let removed: Vec<_> = removed.map(|(index, parked)| (*index, parked.tries)).collect();
        for (index, tries) in removed {
            self.park(task, index, Parked { tries, until: ParkedUntil::Room });
        }
    }

    /// Takes away a surplus replica whose attempt is gone.
    pub(super) fn drop_surplus(&mut self, task: TaskIx, index: u32, tries: Tries) {
        self.task_record_mut(task).replicas -= 1;
        self.park_removed(task, index, tries);
    }

    fn park_removed(&mut self, task: TaskIx, index: u32, tries: Tries) {
        self.call_off_delayed(task, index);
        let tries = Tries { attempts: tries.attempts, ..Tries::default() };
        self.park(task, index, Parked { tries, until: ParkedUntil::Removed });
    }

    /// Counts the replicas that have ended towards the quotas of a new plan.
    fn recount_tallies(&mut self) {
        let mut tallies = Vec::new();
        for (task, state) in self.plan.tasks().zip(&self.tasks) {
            for (&index, parked) in state.parked.iter() {
                let succeeded = match parked.until {
                    ParkedUntil::Restart { succeeded } => succeeded,
                    ParkedUntil::GivenUp => false,
                    _ => continue,
                };
                for tally in self.plan.success.tallies_of(&mut tallies, task, index) {
                    *tally.count_mut(succeeded) += 1;
                }
            }
        }
        self.policy_state_mut().tallies = tallies;
    }
}
