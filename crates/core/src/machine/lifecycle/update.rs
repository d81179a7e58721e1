//! Changes to the settings of a job that has not ended.

use std::num::NonZeroU32;

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use crate::{Cause, Command, Core, EventKind, Job, QueueError, QueueTerms, Refusal, Time};

/// The settings to change. Each that is `None` stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Update {
    pub priority: Option<i32>,
    /// A timeout for each attempt of one task, or else for the whole job.
    pub timeout: Option<(Option<TaskIx>, Span)>,
    /// A parallelism for one task, or else for each array that may have one.
    pub parallelism: Option<(Option<TaskIx>, NonZeroU32)>,
    pub queue: Option<Name>,
}

/// Why an [`Update`] is refused.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum UpdateError {
    #[error(transparent)]
    State(#[from] Refusal),
    #[error(transparent)]
    Queue(#[from] QueueError),
    #[error("in that queue it would be {0}")]
    NoRoom(Box<Cause>),
    #[error("parallelism is for arrays that are no gang, helper or `finally` task")]
    NoArray,
    #[error("its task {0} has already ended")]
    TaskEnded(Name),
}

impl Job {
    pub(crate) fn parallelism(&self, task: TaskIx) -> Option<u32> {
        self.task_record(task).parallelism.or(self.plan.lowered(task).parallelism)
    }

    fn can_be_throttled(&self, task: TaskIx) -> bool {
        let lowered = self.plan.lowered(task);
        lowered.replicas > 1
            && lowered.role == Role::Main
            && lowered.gang.is_none()
            && !lowered.is_helper
    }
}

impl Core {
    /// Makes all of the changes or none. What runs goes on, even beyond a lower parallelism.
    pub fn update(&mut self, now: Time, id: JobId, update: Update) -> Result<(), UpdateError> {
        self.now = now;
        self.settle();
        let job =
            self.job(id).filter(|job| job.record.run.ended.is_none()).ok_or(Refusal::Ended)?;
        let Update { priority, timeout, parallelism, queue } = update;
        let timed_task = timeout.and_then(|(task, _)| task);
        // A task that cleans up can still be given more time, and nothing else can change.
        let is_for_clean_up = timed_task.is_some_and(|task| !job.is_over_for(job.plan.role(task)))
            && priority.is_none()
            && parallelism.is_none()
            && queue.is_none();
        if job.record.run.verdict.is_some() && !is_for_clean_up {
            return Err(Refusal::Finishing.into());
        }
        if let Some(task) = timed_task.filter(|task| job.tasks[task.at()].is_settled()) {
            return Err(UpdateError::TaskEnded(job.plan.task_name(task).clone()));
        }
        let is_meant = |task: &TaskIx| {
            parallelism.is_some_and(|(only, _)| only.is_none_or(|only| only == *task))
        };
        let arrays: Vec<_> =
            job.plan.tasks().filter(is_meant).filter(|task| job.can_be_throttled(*task)).collect();
        if parallelism.is_some() && arrays.is_empty() {
            return Err(UpdateError::NoArray);
        }
        if let Some(queue) = queue.filter(|queue| *queue != job.record.queue) {
            let terms =
                QueueTerms { queue: queue.clone(), refuses_eviction: job.plan.refuses_eviction };
            self.check_admission(&job.record.owner, [terms].into_iter())?;
            self.move_to_queue(id, queue.clone())
                .map_err(|cause| UpdateError::NoRoom(cause.without_shrink_hint().into()))?;
            self.emit(id, None, EventKind::Updated(format!("queue set to {queue}")));
        }
        if let Some((only, most)) = parallelism {
            let job = self.job_mut(id);
            for task in arrays {
                job.task_record_mut(task).parallelism = Some(most.get());
            }
            self.emit(id, only, EventKind::Updated(format!("parallelism set to {most}")));
        }
        if let Some((task, timeout)) = timeout {
            self.set_timeout(id, task, timeout);
        }
        self.settle();
        if let Some(priority) = priority {
            self.command(now, id, Command::SetPriority(priority))?;
        }
        Ok(())
    }
}
