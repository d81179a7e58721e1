//! The time limits of a job and its tasks: what they are now, changing one, and which comes first.

use ganger_spec::{JobId, Role, Span, TaskIx, Trigger};

use crate::{Core, EventKind, Job, Time};

const DEFAULT_FINALLY_TIMEOUT: Span = Span::secs(600);

/// A limit that runs out before the timeout that was just set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BindingLimit {
    /// The job's `timeout`.
    Job(Span),
    /// A task's own `timeout`.
    Task(TaskIx, Span),
    /// The delay of a policy on `overdue`.
    Overdue(TaskIx, Span),
}

impl Job {
    pub(crate) fn timeout(&self) -> Option<Span> {
        self.record.timeout.or(self.plan.timeout)
    }

    /// The limit for one attempt of the task.
    pub(crate) fn task_timeout(&self, task: TaskIx) -> Option<Span> {
        self.task_record(task).timeout.or(self.plan.lowered(task).timeout)
    }

    pub(crate) fn add_up_clean_up_allowance(&mut self) {
        let mut allowance = Span::ZERO;
        for task in self.plan.tasks().filter(|task| self.plan.role(*task) == Role::Finally) {
            allowance = allowance + self.task_timeout(task).unwrap_or(DEFAULT_FINALLY_TIMEOUT);
        }
        self.clean_up_allowance = allowance;
    }

    fn overdue_within(&self, task: TaskIx, timeout: Span) -> Option<BindingLimit> {
        let after = self.plan.failure_rules(task).policy(Trigger::Overdue, None)?.when.after?;
        (after < timeout).then_some(BindingLimit::Overdue(task, after))
    }
}

impl Core {
    pub(super) fn set_timeout(&mut self, id: JobId, task: Option<TaskIx>, timeout: Span) {
        let job = self.job_mut(id);
        match task {
            Some(task) => job.task_record_mut(task).timeout = Some(timeout),
            None => job.record.timeout = Some(timeout),
        }
        job.add_up_clean_up_allowance();
        for &allocation in self.jobs[&id].allocations.clone().iter() {
            let job = &self.jobs[&id];
            let task = self.allocations[&allocation].task;
            let timeout = job.task_timeout(task);
            let limit = job.limit(task);
            self.change_allocation(allocation, |allocation| {
                // Reservations count on when running work must have ended.
                allocation.limit = limit;
                // An attempt that is being stopped is judged by the timeout that it had.
                if !allocation.is_leaving() {
                    allocation.timeout = timeout;
                }
            });
        }
        self.scheduler.reconsider();
        self.emit(id, task, EventKind::Updated(format!("timeout set to {timeout}")));
    }

    /// The other limits that end work sooner than `timeout`, which is the task's or else the job's.
    pub fn binding_limits(
        &self,
        now: Time,
        job: &Job,
        task: Option<TaskIx>,
        timeout: Span,
    ) -> Vec<BindingLimit> {
        let mut limits = Vec::new();
        match task {
            // The job's timeout does not cover its clean-up.
            Some(task) if job.plan.role(task) == Role::Finally => {}
            Some(task) => {
                let allocations =
                    self.allocations_of(job).filter(|allocation| allocation.task == task);
                let last_start =
                    allocations.map(|allocation| allocation.running_since()).max().unwrap_or(now);
                if let Some(limit) = job.timeout()
                    && job.stage_deadline().unwrap_or(now + limit) < last_start + timeout
                {
                    limits.push(BindingLimit::Job(limit));
                }
                limits.extend(job.overdue_within(task, timeout));
            }
            None => {
                for task in job.plan.tasks() {
                    if job.plan.role(task) == Role::Finally || job.tasks[task.at()].is_settled() {
                        continue;
                    }
                    let own = job.task_timeout(task).filter(|own| *own < timeout);
                    limits.extend(own.map(|own| BindingLimit::Task(task, own)));
                    limits.extend(job.overdue_within(task, timeout));
                }
            }
        }
        limits
    }
}
