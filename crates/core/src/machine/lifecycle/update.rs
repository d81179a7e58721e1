//! Changes to the settings of a job that has not ended.

use std::{collections::BTreeMap, num::NonZeroU32};

use ganger_spec::{Concurrency, JobId, Name, Role, Span, TaskIx};

use crate::{
    Amendment, Awaited, Cause, Command, Core, Date, EventKind, Job, QueueError, QueueTerms,
    Refusal, Time, records::Granted,
};

/// The settings to change. Each that is `None` stays as it is.
#[derive(Debug, Clone, Default)]
pub struct Update {
    pub priority: Option<i32>,
    /// A timeout for each attempt of one task, or else for the whole job.
    pub timeout: Option<(Option<TaskIx>, Span)>,
    /// A parallelism for one task, or else for each array that may have one.
    pub parallelism: Option<(Option<TaskIx>, NonZeroU32)>,
    pub queue: Option<Name>,
    /// The groups that the job's owner is in now, if they are known. A move goes by them.
    pub groups: Option<Vec<String>>,
    pub ttl: Option<Span>,
    /// A plan in which only resources differ.
    pub resources: Option<Amendment>,
    pub concurrency: Option<Concurrency>,
    pub at: Option<Date>,
    /// All the jobs to wait for. Any that is not decided must be live.
    pub after: Option<Vec<Awaited>>,
    /// All of its labels.
    pub labels: Option<BTreeMap<String, String>>,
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
    #[error("in that queue it may take {0}, and it has run for longer")]
    NoTime(Span),
    #[error("with those resources {0}")]
    TooLarge(Box<Cause>),
    #[error("it has room reserved for its {0} at the present size; suspend it first")]
    RunsTogether(&'static str),
    #[error("it has just been changed; try again")]
    Outdated,
    #[error("it is running, and so past waiting for a time or a job; suspend it first")]
    Running,
    #[error("it would wait for itself, by way of job {0}")]
    Cycle(JobId),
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

/// The first few of the jobs, in words.
fn list_of(after: &[Awaited]) -> String {
    const MOST_NAMED: usize = 5;
    let describe = |awaited: &Awaited| format!("{}:{}", awaited.job, awaited.condition);
    let named = Vec::from_iter(after.iter().take(MOST_NAMED).map(describe)).join(", ");
    match after.len() {
        0 => "none".into(),
        1..=MOST_NAMED => named,
        count => format!("{named} and {} more", count - MOST_NAMED),
    }
}

impl Core {
    /// Makes all of the changes or none. What runs goes on, even beyond a lower parallelism.
    pub fn update(&mut self, now: Time, id: JobId, update: Update) -> Result<(), UpdateError> {
        self.now = now;
        self.settle();
        let job = self.job(id).ok_or(Refusal::Ended)?;
        let Update {
            priority,
            timeout,
            parallelism,
            queue,
            groups,
            ttl,
            resources,
            concurrency,
            at,
            after,
            labels,
        } = update;
        let timed_task = timeout.and_then(|(task, _)| task);
        // After the verdict only the ttl and the labels can change, and the time for a task that cleans up.
        let is_for_clean_up = timed_task.is_some_and(|task| !job.is_over_for(job.plan.role(task)));
        let is_for_start = at.is_some() || after.is_some();
        let is_for_work = (timeout.is_some() && !is_for_clean_up)
            || is_for_start
            || concurrency.is_some()
            || priority.is_some()
            || parallelism.is_some()
            || queue.is_some()
            || resources.is_some();
        if job.record.run.ended.is_some() && (is_for_work || timeout.is_some() || labels.is_some())
        {
            return Err(Refusal::Ended.into());
        }
        if job.record.run.verdict.is_some() && is_for_work {
            return Err(Refusal::Finishing.into());
        }
        if is_for_start && !job.allocations.is_empty() {
            return Err(UpdateError::Running);
        }
        if let Some(other) = after.as_deref().and_then(|after| self.find_cycle(id, after)) {
            return Err(UpdateError::Cycle(other));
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
        let future_queue = queue.as_ref().unwrap_or(&job.record.queue);
        if let Some((_, asked)) = timeout {
            self.check_max_timeout(future_queue, asked)?;
        }
        if let Some(amendment) = &resources {
            self.check_amendment(job, amendment, future_queue)?;
        }
        if let Some(queue) = queue.filter(|queue| *queue != job.record.queue) {
            self.change_queue(id, queue, groups, timeout)?;
        }
        if let Some(amendment) = resources {
            self.amend(id, amendment);
        }
        if let Some(ttl) = ttl {
            self.job_mut(id).record.ttl = ttl;
            if self.jobs[&id].record.run.ended.is_none() {
                self.emit(id, None, EventKind::Updated(format!("ttl set to {ttl}")));
            }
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
        if let Some(labels) = labels {
            self.job_mut(id).record.labels = labels.into();
            self.emit(id, None, EventKind::Updated("labels changed".into()));
        }
        if let Some(concurrency) = concurrency {
            let Concurrency { key, limit } = &concurrency;
            let words = format!("concurrency set to {limit} for the key {key:?}");
            self.set_concurrency(id, concurrency);
            self.emit(id, None, EventKind::Updated(words));
        }
        if is_for_start {
            self.set_aside(id);
        }
        if let Some(at) = at {
            self.set_start_time(id, at);
        }
        if let Some(after) = after {
            let words = format!("dependencies set to {}", list_of(&after));
            self.replace_awaited(id, after);
            self.emit(id, None, EventKind::Updated(words));
        }
        // A wait that is hopeless gives the job its verdict here, and then it needs no priority.
        self.settle();
        if let Some(priority) = priority
            && self.jobs[&id].record.run.verdict.is_none()
        {
            self.command(now, id, Command::SetPriority(priority))?;
        }
        Ok(())
    }

    /// Makes a job that is between two attempts pending again. It gives up its hold, since a job that
    /// it is to wait for may need the room.
    fn set_aside(&mut self, id: JobId) {
        let job = self.job_mut(id);
        job.record.run.is_requeued |= job.record.run.started.is_some();
        if job.hold.is_some() {
            self.set_hold(id, None);
        }
    }

    fn set_start_time(&mut self, id: JobId, at: Date) {
        let not_before = (at > self.dates.date(self.now)).then_some(at);
        let job = self.job_mut(id);
        job.record.run.not_before = not_before;
        job.record.is_at_updated = true;
        job.mark_all_stale();
        let words = format!("earliest start set to {:.0}", at.timestamp());
        self.emit(id, None, EventKind::Updated(words));
    }

    /// Moves a job that is about to get `new_timeout`, if the queue takes it with that.
    fn change_queue(
        &mut self,
        id: JobId,
        queue: Name,
        groups: Option<Vec<String>>,
        new_timeout: Option<(Option<TaskIx>, Span)>,
    ) -> Result<(), UpdateError> {
        let job = &self.jobs[&id];
        let new_for = |task| new_timeout.filter(|(of, _)| *of == task).map(|(_, timeout)| timeout);
        let own = new_for(None).or(job.own_timeout());
        let of_task = |task| new_for(Some(task)).or(job.task_timeout(task));
        let terms = QueueTerms {
            queue: queue.clone(),
            refuses_eviction: job.plan.refuses_eviction,
            longest_timeout: own.max(job.plan.tasks().filter_map(of_task).max()),
            is_service: false,
            groups: groups.unwrap_or_else(|| job.plan.submission.groups.clone()),
        };
        self.check_admission(&job.record.owner, [terms].into_iter())?;
        let granted = self.granted_in(&queue, job);
        if own.is_none()
            && let Some((from, limit)) = job.timed_from().zip(granted.timeout)
            && from + limit <= self.now
        {
            return Err(UpdateError::NoTime(limit));
        }
        // Whether the job fits there depends on what it is granted there.
        let before = Granted::clone(&job.record.run.granted);
        let is_granted_the_same = granted == before;
        self.job_mut(id).set_granted(granted);
        if let Err(cause) = self.move_to_queue(id, queue.clone()) {
            self.job_mut(id).set_granted(before);
            self.size_up(id);
            self.settle();
            return Err(UpdateError::NoRoom(cause.without_shrink_hint().into()));
        }
        if !is_granted_the_same {
            self.retime_allocations(id);
        }
        self.emit(id, None, EventKind::Updated(format!("queue set to {queue}")));
        Ok(())
    }
}
