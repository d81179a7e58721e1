//! The time limits of a job and its tasks: what they are now, changing one, and which comes first.

use ganger_spec::{JobId, Name, Role, Span, TaskIx, Trigger};

use crate::{Core, EventKind, Job, QueueError, Stop, Time, records::Granted};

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
    /// The limit for the whole run: the job's own, or else its queue's.
    pub fn timeout(&self) -> Option<Span> {
        self.own_timeout().or(self.record.run.granted.timeout)
    }

    pub(super) fn own_timeout(&self) -> Option<Span> {
        self.record.timeout.or(self.plan.timeout)
    }

    /// When the clock of the job's timeout was started, if it runs.
    pub(super) fn timed_from(&self) -> Option<Time> {
        let run = &self.record.run;
        if self.plan.suspend_resets_timeout { run.timed_from } else { run.started }
    }

    /// What a queue's `default_timeout` comes to for this job. It is for work whose length nobody
    /// has stated, so it never cuts a task's own timeout short.
    fn share_of_default(&self, default: Span) -> Option<Span> {
        let main = self.plan.tasks().filter(|task| self.plan.role(*task) == Role::Main);
        let own: Vec<_> = main.map(|task| self.task_timeout(task)).collect();
        let is_instance = self.record.origin.is_some_and(|origin| origin.is_instance());
        (own.contains(&None) && !is_instance)
            .then(|| own.into_iter().flatten().fold(default, Span::max))
    }

    /// How the task is stopped. A program that ignores the signal runs on for its whole grace, so a
    /// queue's `max_timeout` bounds that too.
    pub(crate) fn stop_of(&self, task: TaskIx) -> Stop {
        let mut stop = self.plan.lowered(task).stop;
        if let Some(most) = self.record.run.granted.clean_up {
            stop.grace = stop.grace.min(most);
        }
        stop
    }

    pub(super) fn set_granted(&mut self, granted: Granted) {
        self.record.run.granted = granted.into();
        self.add_up_clean_up_allowance();
    }

    /// The limit for one attempt of the task.
    pub fn task_timeout(&self, task: TaskIx) -> Option<Span> {
        self.task_record(task).timeout.or(self.plan.lowered(task).timeout)
    }

    pub(crate) fn add_up_clean_up_allowance(&mut self) {
        let mut allowance = Span::ZERO;
        for task in self.plan.tasks().filter(|task| self.plan.role(*task) == Role::Finally) {
            allowance = allowance + self.task_timeout(task).unwrap_or(DEFAULT_FINALLY_TIMEOUT);
        }
        self.clean_up_allowance =
            allowance.min(self.record.run.granted.clean_up.unwrap_or(allowance));
    }

    fn overdue_within(&self, task: TaskIx, timeout: Span) -> Option<BindingLimit> {
        let after = self.plan.failure_rules(task).policy(Trigger::Overdue, None)?.when.after?;
        (after < timeout).then_some(BindingLimit::Overdue(task, after))
    }
}

impl Core {
    /// What the job's run would be granted in this queue.
    pub(super) fn granted_in(&self, queue: &Name, job: &Job) -> Granted {
        let most = self.lineage(queue, &[]).filter_map(|queue| queue.max_timeout).min();
        let default = self.lineage(queue, &[]).find_map(|queue| queue.default_timeout);
        let default = default.and_then(|default| job.share_of_default(default));
        Granted {
            timeout: default.into_iter().chain(most).min(),
            clean_up: most,
            default_memory: self.default_memory(queue, &[]),
            memory: job.record.run.granted.memory.clone(),
        }
    }

    pub(super) fn check_max_timeout(&self, queue: &Name, asked: Span) -> Result<(), QueueError> {
        for queue in self.lineage(queue, &[]) {
            if let Some(most) = queue.max_timeout.filter(|most| asked > *most) {
                return Err(QueueError::OverMaxTimeout { queue: queue.name.clone(), most, asked });
            }
        }
        Ok(())
    }

    pub(super) fn set_timeout(&mut self, id: JobId, task: Option<TaskIx>, timeout: Span) {
        let job = self.job_mut(id);
        match task {
            Some(task) => job.task_record_mut(task).timeout = Some(timeout),
            None => job.record.timeout = Some(timeout),
        }
        job.add_up_clean_up_allowance();
        self.retime_allocations(id);
        self.emit(id, task, EventKind::Updated(format!("timeout set to {timeout}")));
    }

    /// Brings what runs under the timeouts that the job and its tasks have now.
    pub(super) fn retime_allocations(&mut self, id: JobId) {
        for &allocation in self.jobs[&id].allocations.clone().iter() {
            let job = &self.jobs[&id];
            let task = self.allocations[&allocation].task;
            let timeout = job.task_timeout(task);
            let limit = job.limit(task);
            let stop = job.stop_of(task);
            self.change_allocation(allocation, |allocation| {
                // Reservations count on when running work must have ended.
                allocation.limit = limit;
                // An attempt that is being stopped is judged by the timeout that it had.
                if !allocation.is_leaving() {
                    allocation.timeout = timeout;
                    allocation.stop = stop;
                }
            });
        }
        self.scheduler.reconsider();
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
