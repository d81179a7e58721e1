//! What users ask for.

use std::sync::Arc;

use ganger_spec::{Indexes, JobId, Name, Span, TaskIx};
use thin_vec::ThinVec;

use crate::{
    Allocation, Awaited, Cause, Change, Core, EventKind, Job, JobRecord, Mark, Parked, ParkedUntil,
    Plan, Run, SavedJob, StopCause, TaskKey, TaskRecord, Time, Tries, Verdict,
};

/// A job to submit.
#[derive(Debug, Clone)]
pub struct NewJob {
    pub plan: Arc<Plan>,
    pub namespace: Name,
    pub owner: Name,
    pub key: Option<String>,
    /// The jobs that it waits for. Any that is not decided must be live.
    pub after: Vec<Awaited>,
}

/// A task, or one replica of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub task: TaskIx,
    pub index: Option<u32>,
}

impl Part {
    pub fn covers(self, task: TaskIx, index: u32) -> bool {
        self.task == task && self.index.is_none_or(|own| own == index)
    }
}

/// A task, or some replicas of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subset {
    pub task: TaskIx,
    pub indexes: Option<Indexes>,
}

impl Subset {
    pub fn covers(&self, task: TaskIx, index: u32) -> bool {
        self.task == task && self.indexes.as_ref().is_none_or(|own| own.contains(index))
    }
}

/// What a user can ask of a live job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// With `force`, processes are killed at once and `finally` is skipped.
    Cancel {
        part: Option<Part>,
        force: bool,
    },
    Suspend,
    /// Suspends a job that has no attempt running or starting, and leaves any other as it is.
    SuspendIfWaiting,
    Resume,
    /// Stops the job's attempts, and runs them again however they exit.
    Requeue,
    SetPriority(i32),
}

/// Why a job's state does not allow a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it has already ended")]
    Ended,
    #[error("it is finishing")]
    Finishing,
    #[error("it has not ended")]
    Live,
    #[error("there is nothing that did not succeed")]
    NothingToRetry,
    #[error("it met a success rule, so the rest was not needed")]
    Satisfied,
    #[error("only a sidecar failed, and all the tasks that it ran beside succeeded")]
    OnlySidecars,
    #[error("a process of it could not be ended, and is still there")]
    Stuck,
}

impl Core {
    pub fn submit(&mut self, now: Time, new: NewJob) -> JobId {
        self.now = now;
        let id = self.reserve_id();
        let record = self.first_record(id, &new);
        self.output.changes.push(Change::Submitted(id, Arc::clone(&new.plan)));
        let mut saved = SavedJob::fresh(record, new.plan, new.after);
        for task in saved.plan.tasks() {
            let replicas = saved.plan.lowered(task).replicas;
            if replicas > 1
                && !saved.plan.follows(task)
                && let Some(pending) =
                    self.durations.longest_first(&saved.record, &saved.plan, task)
            {
                let begun = TaskRecord { replicas, is_reordered: true, ..TaskRecord::default() };
                let key = TaskKey { job: id, run: 1, task };
                self.output.changes.push(Change::Reopened(key, begun.clone(), pending.clone()));
                saved.tasks.push((task, begun));
                saved.pending.push((task, pending));
            }
        }
        self.open_run(saved, EventKind::Submitted);
        id
    }

    pub(crate) fn first_record(&self, id: JobId, new: &NewJob) -> JobRecord {
        let header = new.plan.header();
        let submission = &new.plan.submission;
        let not_before = header.starts_at.filter(|at| *at > self.dates.date(self.now));
        JobRecord {
            id,
            name: header.name.clone(),
            namespace: new.namespace.clone(),
            owner: new.owner.clone(),
            labels: header.labels.clone().into(),
            queue: header.queue,
            priority: header.priority,
            ttl: header.ttl,
            timeout: None,
            concurrency: header.concurrency.cloned().into(),
            is_at_updated: false,
            is_after_updated: false,
            key: new.key.clone(),
            origin: submission.origin.into(),
            snapshot: submission.snapshot.clone().map(Box::new),
            environment: submission.captured.digest(),
            submitted: self.now,
            run: Run { number: 1, suspended: header.is_suspended, not_before, ..Run::default() },
            earlier_runs: ThinVec::new(),
        }
    }

    pub(super) fn open_run(&mut self, saved: SavedJob, event: EventKind) {
        self.enter_run(saved, event);
        self.settle();
    }

    /// Opens a run, and leaves it to the caller to settle.
    pub(super) fn enter_run(&mut self, mut saved: SavedJob, event: EventKind) {
        let id = saved.record.id;
        saved.record.run.events_after = self.counters.event;
        saved.record.run.opened = self.now;
        saved.record.run.awaits = saved.after.len() as u32;
        if !saved.after.is_empty() {
            self.output.changes.push(Change::Awaits {
                job: id,
                run: saved.record.run.number,
                all: saved.after.clone(),
            });
        }
        let mut job = Job::assemble(saved);
        job.set_granted(self.granted_in(&job.record.queue, &job));
        let unfit = self.admit(job);
        self.job_mut(id);
        self.emit(id, None, event);
        // A request is refused before it gets here, but a schedule or a service has nobody to
        // refuse. Only a new run fails for this: one that was accepted outlasts a machine's
        // shrinking. An orchestrator's nodes come and go, so there it may yet fit.
        if let Some(cause) = unfit
            && !self.cluster().has_shared_nodes()
        {
            self.decide(id, Verdict::Failed, cause);
        }
    }

    /// Takes a job into memory and its indexes. Returns why the job can never run, if that is so.
    pub(crate) fn admit(&mut self, mut job: Job) -> Option<Cause> {
        self.scheduler.open_account(job.record.id, job.terms());
        self.durations.inform(&mut job);
        if job.hold.is_some() {
            self.holders.insert(job.record.id);
        }
        job.apply_freeze(self.freeze.as_ref());
        job.derive();
        let id = job.record.id;
        self.names.insert(&job.record);
        self.notifications.extend(job.record.notification_entry());
        if let Some(entry) = job.supersede_entry() {
            self.supersedable.insert(entry);
        }
        self.awaited.extend(job.waits());
        self.jobs.insert(id, Box::new(job));
        self.review_turn(id);
        self.extend_team_deadlines(id);
        self.size_up(id)
    }

    /// Asking again for what is already so succeeds and changes nothing.
    pub fn command(&mut self, now: Time, id: JobId, command: Command) -> Result<(), Refusal> {
        self.now = now;
        self.settle();
        let run = self.job(id).map(|job| &job.record.run).filter(|run| run.ended.is_none());
        let run = run.ok_or(Refusal::Ended)?;
        let is_team_ending = self.jobs[&id].team_ending().is_some();
        match command {
            Command::Suspend | Command::Requeue if is_team_ending => {
                return Err(Refusal::Finishing);
            }
            Command::SuspendIfWaiting => {
                let is_waiting = run.verdict.is_none() && self.jobs[&id].allocations.is_empty();
                if is_waiting && !is_team_ending && !run.suspended {
                    self.set_suspended(id, true, EventKind::Suspended);
                }
            }
            Command::Cancel { part: None, force } => self.cancel_job(id, force),
            Command::Cancel { part: Some(part), force } => self.cancel_part(id, part, force)?,
            _ if run.verdict.is_some() => return Err(Refusal::Finishing),
            Command::SetPriority(priority) => {
                let record = &mut self.job_mut(id).record;
                record.priority = priority;
                record.run.claim = None;
                let freeze = self.freeze.clone();
                self.job_mut(id).apply_freeze(freeze.as_ref());
                self.scheduler.reconsider();
                self.emit(id, None, EventKind::PriorityChanged(priority));
            }
            Command::Requeue => self.requeue(id),
            _ if run.suspended == (command == Command::Suspend) => {}
            Command::Suspend => {
                self.set_suspended(id, true, EventKind::Suspended);
                self.stop_attempts(id, StopCause::Suspended, None, |_, _| true);
            }
            Command::Resume => {
                self.set_suspended(id, false, EventKind::Resumed);
                self.resume_policies(id);
            }
        }
        self.settle();
        Ok(())
    }

    fn set_suspended(&mut self, id: JobId, suspended: bool, event: EventKind) {
        let job = self.job_mut(id);
        job.record.run.set_suspended(suspended);
        job.mark_all_stale();
        self.emit(id, None, event);
    }

    fn cancel_job(&mut self, id: JobId, force: bool) {
        let decided = self.jobs[&id].record.run.verdict.as_deref().map(|(verdict, _)| *verdict);
        if decided.is_none() || force {
            self.emit(id, None, EventKind::CancelRequested { index: None, force });
        }
        if decided.is_none() {
            self.decide(id, Verdict::Cancelled, Cause::Cancelled);
        }
        if force {
            self.cut_clean_up(id, Some(Span::ZERO), Verdict::Cancelled, Cause::Cancelled);
        }
        let verdict = self.jobs[&id].record.run.verdict.as_deref().map(|(verdict, _)| *verdict);
        if verdict != decided {
            self.note_canceller(id);
        }
    }

    /// Notes whose request has just given the job the verdict `cancelled`.
    pub(super) fn note_canceller(&mut self, id: JobId) {
        self.job_mut(id).record.run.cancelled_by = self.actor.clone().into();
    }

    fn cancel_part(&mut self, id: JobId, part: Part, force: bool) -> Result<(), Refusal> {
        let job = &self.jobs[&id];
        let task = part.task;
        // Until a task has its items, its one replica stands for all of it.
        let part = if job.plan.awaits_items(task) { Part { task, index: None } } else { part };
        let state = &job.tasks[task.at()];
        let holds_part = |allocation: &Allocation| {
            allocation.live().any(|attempt| part.covers(allocation.task, attempt.index))
        };
        let in_allocation = self.allocations_of(job).any(holds_part);
        if !in_allocation && (state.is_closed() || job.is_over_for(job.plan.role(task))) {
            return Err(Refusal::Ended);
        }
        match part.index {
            None if state.is_settled() => return Err(Refusal::Ended),
            None => self.job_mut(id).task_record_mut(task).called_off = true,
            Some(_) if in_allocation => {}
            Some(index) => {
                let tries = job.tries_if_waiting(task, index).ok_or(Refusal::Ended)?;
                self.job_mut(id).cancel_replica(task, index, tries);
            }
        }
        self.emit(id, Some(task), EventKind::CancelRequested { index: part.index, force });
        let grace = force.then_some(Span::ZERO);
        self.stop_attempts(id, StopCause::Cancelled, grace, |task, index| part.covers(task, index));
        Ok(())
    }

    /// Cancels those of the replicas that have not ended. There must be at least one.
    pub fn cancel_replicas(
        &mut self,
        now: Time,
        id: JobId,
        task: TaskIx,
        indexes: Indexes,
        force: bool,
    ) -> Result<(), Refusal> {
        self.now = now;
        self.settle();
        let job = self.job(id).ok_or(Refusal::Ended)?;
        if job.plan.awaits_items(task) {
            let part = Some(Part { task, index: None });
            return self.command(now, id, Command::Cancel { part, force });
        }
        let mut waiting = Vec::new();
        if !job.tasks[task.at()].is_closed() && !job.is_over_for(job.plan.role(task)) {
            let with_tries = |index| Some((index, job.tries_if_waiting(task, index)?));
            waiting.extend(indexes.iter().filter_map(with_tries));
        }
        let is_chosen = |other: TaskIx, index| other == task && indexes.contains(index);
        let has_chosen = |allocation: &Allocation| {
            allocation.live().any(|attempt| is_chosen(allocation.task, attempt.index))
        };
        if waiting.is_empty() && !self.allocations_of(job).any(has_chosen) {
            return Err(Refusal::Ended);
        }
        for (index, tries) in waiting {
            self.job_mut(id).cancel_replica(task, index, tries);
        }
        self.stop_attempts(id, StopCause::Cancelled, force.then_some(Span::ZERO), is_chosen);
        self.emit(id, Some(task), EventKind::ReplicasCancelled { indexes, force });
        self.settle();
        Ok(())
    }
}

impl Job {
    /// What a replica has used up, if it is in no allocation and has not ended.
    fn tries_if_waiting(&self, task: TaskIx, index: u32) -> Option<Tries> {
        let state = &self.tasks[task.at()];
        match state.parked.get(&index) {
            Some(Parked { tries, until: ParkedUntil::Room | ParkedUntil::Time(_) }) => Some(*tries),
            None if self.is_ahead(task, index) => Some(Tries::default()),
            _ => None,
        }
    }

    pub(super) fn cancel_replica(&mut self, task: TaskIx, index: u32, tries: Tries) {
        self.call_off_delayed(task, index);
        self.park(task, index, Parked { tries, until: ParkedUntil::Forever });
        self.task_record_mut(task).cancelled += 1;
        self.mark_end(task, index, Mark::Cancelled);
    }
}
