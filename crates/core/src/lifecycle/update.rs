//! Changes to the settings of a job that has not ended.

use std::num::NonZeroU32;

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use crate::{Cause, Command, Core, Happening, Job, QueueError, Refusal, Time};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Update {
    pub priority: Option<i32>,
    pub timeout: Option<Span>,
    /// For one task, or else for each array that may have one.
    pub parallelism: Option<(Option<TaskIx>, NonZeroU32)>,
    pub queue: Option<Name>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum UpdateError {
    #[error(transparent)]
    State(#[from] Refusal),
    #[error(transparent)]
    Queue(#[from] QueueError),
    #[error("in that queue it would be {0}")]
    NoRoom(Box<Cause>),
    #[error("parallelism is for arrays that are no gang, server or `finally` task")]
    NoArray,
}

impl Job {
    pub(crate) fn timeout(&self) -> Option<Span> {
        self.record.timeout.or(self.plan.spec().timeout)
    }

    pub(crate) fn parallelism(&self, task: TaskIx) -> Option<u32> {
        self.task_record(task).parallelism.or(self.plan.task(task).parallelism)
    }

    fn can_be_throttled(&self, task: TaskIx) -> bool {
        let spec = self.plan.task(task);
        let is_array = spec.replica_count() > 1 && spec.role() == Role::Main;
        is_array && spec.gang.is_none() && !self.plan.is_server(task)
    }
}

impl Core {
    /// Makes all of the changes or none. What runs goes on, even beyond a lower parallelism.
    pub fn update(&mut self, now: Time, id: JobId, update: Update) -> Result<(), UpdateError> {
        self.now = now;
        self.settle();
        let job =
            self.job(id).filter(|job| job.record.run.ended.is_none()).ok_or(Refusal::Ended)?;
        if job.record.run.verdict.is_some() {
            return Err(Refusal::Finishing.into());
        }
        let Update { priority, timeout, parallelism, queue } = update;
        let is_meant =
            |task: &TaskIx| parallelism.is_some_and(|(only, _)| only.is_none_or(|it| it == *task));
        let arrays: Vec<_> =
            job.plan.tasks().filter(is_meant).filter(|it| job.can_be_throttled(*it)).collect();
        if parallelism.is_some() && arrays.is_empty() {
            return Err(UpdateError::NoArray);
        }
        if let Some(queue) = queue.filter(|queue| *queue != job.record.queue) {
            self.check_admission_to(
                &job.record.owner,
                [(queue.clone(), job.plan.spec())].into_iter(),
            )?;
            self.move_to_queue(id, queue.clone())
                .map_err(|cause| UpdateError::NoRoom(cause.into()))?;
            self.emit(id, None, Happening::Updated(format!("queue set to {queue}")));
        }
        if let Some((only, most)) = parallelism {
            let job = self.job_mut(id);
            arrays
                .into_iter()
                .for_each(|task| job.task_record_mut(task).parallelism = Some(most.get()));
            self.emit(id, only, Happening::Updated(format!("parallelism set to {most}")));
        }
        if let Some(timeout) = timeout {
            self.set_timeout(id, timeout);
        }
        self.settle();
        Ok(priority.map_or(Ok(()), |it| self.command(now, id, Command::SetPriority(it)))?)
    }

    fn set_timeout(&mut self, id: JobId, timeout: Span) {
        self.job_mut(id).record.timeout = Some(timeout);
        // Reservations count on when running work must have ended.
        for slot in self.jobs[&id].slots.clone() {
            let limit = self.jobs[&id].limit(self.slots[&slot].task);
            self.change_slot(slot, |slot| slot.limit = limit);
        }
        self.agenda.is_stale = true;
        self.emit(id, None, Happening::Updated(format!("timeout set to {timeout}")));
    }
}
