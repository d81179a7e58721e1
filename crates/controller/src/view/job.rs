//! Jobs, tasks, attempts and events as clients see them.

use std::collections::BTreeMap;

use ganger_api::{self as api, Reason};
use ganger_core::{
    AttemptRecord, Cause, Core, Counts, Dates, Event, Exit, Fault, Holders, Holding, Job,
    JobRecord, JobState, Origin, Outcome, Run, StopCause, TaskState, Time, Verdict,
};
use ganger_spec::TaskIx;

use super::{
    amounts::by_resource,
    reason::{cause, reason},
    room::{TaskRoom, TaskRooms, task_use},
};

const MAX_TASKS_EXPLAINED: usize = 50;
const MAX_HOLDERS_NAMED: usize = 20;

fn counts(counts: Counts) -> api::Counts {
    api::Counts {
        total: counts.total().into(),
        pending: counts.pending.into(),
        running: counts.running.into(),
        succeeded: counts.succeeded.into(),
        failed: counts.failed.into(),
        skipped: counts.skipped.into(),
        cancelled: counts.cancelled.into(),
    }
}

fn final_state(verdict: Verdict) -> api::JobState {
    match verdict {
        Verdict::Succeeded => api::JobState::Succeeded,
        Verdict::Failed => api::JobState::Failed,
        Verdict::Cancelled => api::JobState::Cancelled,
    }
}

pub fn task_state(state: TaskState) -> api::TaskState {
    match state {
        TaskState::Pending => api::TaskState::Pending,
        TaskState::Running => api::TaskState::Running,
        TaskState::Succeeded => api::TaskState::Succeeded,
        TaskState::Failed => api::TaskState::Failed,
        TaskState::Skipped => api::TaskState::Skipped,
        TaskState::Cancelled => api::TaskState::Cancelled,
    }
}

/// The state of a run. `waiting` is why it waits, if it does.
pub fn job_state(run: &Run, waiting: Option<&Cause>) -> api::JobState {
    let is_held_up =
        (!run.ran || run.counts.running == 0) && matches!(waiting, Some(Cause::HeldUp(_)));
    match run.state() {
        JobState::Pending => api::JobState::Pending,
        JobState::Running if is_held_up => api::JobState::Pending,
        JobState::Running => api::JobState::Running,
        JobState::Suspended => api::JobState::Suspended,
        JobState::Finishing(_) => api::JobState::Finishing,
        JobState::Final(verdict) => final_state(verdict),
    }
}

pub fn kind(record: &JobRecord) -> api::Kind {
    if record.origin.is_some_and(|origin| origin.is_instance()) {
        api::Kind::Instance
    } else {
        api::Kind::Job
    }
}

/// Describes a job in brief, but for its first replica. `waiting` is why it waits, if it does.
pub fn brief(dates: &Dates, record: &JobRecord, waiting: Option<Cause>) -> api::JobBrief {
    let run = &record.run;
    let decided = run.verdict.as_deref().map(|(_, cause)| cause);
    api::JobBrief {
        id: record.id,
        name: record.name.clone(),
        owner: record.owner.clone(),
        queue: record.queue.clone(),
        priority: record.priority,
        labels: BTreeMap::clone(&record.labels),
        state: job_state(run, waiting.as_ref()),
        reason: decided.or(waiting.as_ref()).map(|cause| cause.code().into()),
        running: run.counts.running,
        submitted_at: dates.timestamp(record.submitted),
        started_at: run.started.map(|started| dates.start_timestamp(started, run.ended)),
        ended_at: run.ended.map(|ended| dates.timestamp(ended)),
        cancelled_by: (*run.cancelled_by).clone(),
        cpu: 0.0,
        memory_bytes: 0,
        gpu: 0.0,
        timeout: None,
        folder: None,
        attempts: 0,
        latest: None,
    }
}

/// Describes one run of a job. `waiting` is why it waits, if it does.
pub fn summary(dates: &Dates, record: &JobRecord, run: &Run, waiting: Option<Cause>) -> api::Job {
    let decided = run.verdict.as_deref().map(|(_, cause)| cause);
    let state = job_state(run, waiting.as_ref());
    let mut why = cause(decided.cloned().or(waiting));
    // Whatever else ended the job, a process that is still there must be named.
    for failure in
        run.failures.iter().filter(|failure| matches!(failure.fault, Fault::Abandoned(_)))
    {
        let is_cause = matches!(decided, Some(Cause::Failure(cause)) if **cause == *failure);
        if !is_cause && let Some(message) = &mut why.message {
            message.push_str(&format!("; {failure}"));
        }
    }
    api::Job {
        id: record.id,
        name: record.name.clone(),
        kind: kind(record),
        made_by: record.origin.and_then(Origin::parent),
        notification: *run.notification,
        notifies_of: record.origin.and_then(Origin::notifies_of),
        namespace: record.namespace.clone(),
        owner: record.owner.clone(),
        labels: BTreeMap::clone(&record.labels),
        queue: record.queue.clone(),
        priority: record.priority,
        state,
        why,
        verdict: run.verdict.as_deref().map(|(verdict, _)| final_state(*verdict)),
        run: run.number,
        replicas: counts(run.counts),
        submitted_at: dates.timestamp(record.submitted),
        started_at: run.started.map(|started| dates.start_timestamp(started, run.ended)),
        ended_at: run.ended.map(|ended| dates.timestamp(ended)),
        expires_at: record.expires().map(|expires| dates.timestamp(expires)),
        cancelled_by: (*run.cancelled_by).clone(),
    }
}

/// Describes a job that is in memory: one in the core, or a finished one that was read from the
/// store.
#[derive(Clone, Copy)]
pub struct JobView<'a> {
    pub job: &'a Job,
    /// The core and the time, which only a live job has. They say why it waits.
    pub live: Option<(&'a Core, Time)>,
    pub dates: &'a Dates,
}

impl<'a> JobView<'a> {
    pub fn live(job: &'a Job, core: &'a Core, now: Time) -> Self {
        Self { job, live: Some((core, now)), dates: core.dates() }
    }

    pub fn summary(self) -> api::Job {
        let waiting = self.live.and_then(|(core, now)| core.why_job(self.job, now));
        summary(self.dates, self.job.record(), &self.job.record().run, waiting)
    }

    /// Describes the job with `only` one task, or up to `most` of them. `failures` is left empty,
    /// as they are read from the store and the log. So is what the tasks run, which is private.
    pub fn detail(self, only: Option<TaskIx>, most: usize) -> api::JobDetail {
        let rank = |state| match state {
            TaskState::Running => Some(0),
            TaskState::Failed => Some(1),
            TaskState::Pending => Some(2),
            _ => Some(3),
        };
        api::JobDetail {
            job: self.summary(),
            task_count: self.job.plan().task_count() as u32,
            tasks: only.map_or_else(|| self.tasks(most, rank), |task| self.describe([task])),
            failures: Vec::new(),
            team: self.team(),
            has_snapshot: self.job.record().snapshot.is_some(),
        }
    }

    fn team(self) -> Option<api::Team> {
        let (_, team) = self.job.team()?;
        let members = self.job.members();
        Some(api::Team {
            epoch: self.job.record().run.team.as_ref().map_or(0, |state| state.epoch),
            members: members.len() as u32,
            present: members.iter().filter(|member| member.holder.is_some()).count() as u32,
            done: members.iter().filter(|member| member.is_done).count() as u32,
            standbys: team.standbys,
        })
    }

    pub fn why(self) -> api::Why {
        let rank = |state| match state {
            TaskState::Failed | TaskState::Running => Some(0),
            TaskState::Pending | TaskState::Skipped => Some(1),
            _ => None,
        };
        let mut tasks = self.tasks(MAX_TASKS_EXPLAINED, rank);
        tasks.retain(|task| task.why.reason.is_some());
        let queue_position = self.live.and_then(|(core, now)| core.queue_position(self.job, now));
        let holders = self.live.map(|(core, now)| core.holders_for(self.job, now));
        let Holders { ahead, jobs: holders } = holders.unwrap_or_default();
        api::Why {
            job: self.summary(),
            tasks,
            place_in_line: queue_position
                .as_ref()
                .map(|queue_position| queue_position.place as u64),
            estimated_start: queue_position
                .and_then(|queue_position| queue_position.start)
                .map(|start| self.dates.timestamp(start)),
            behind: ahead.map(|job| Box::new(Self { job, ..self }.summary())),
            holder_count: holders.len() as u64,
            holders: holders
                .into_iter()
                .take(MAX_HOLDERS_NAMED)
                .map(|(job, holding)| holder(self.dates, job, holding))
                .collect(),
        }
    }

    /// The `most` tasks of the lowest rank, in the order of the file.
    fn tasks(self, most: usize, rank: impl Fn(TaskState) -> Option<u8>) -> Vec<api::Task> {
        let ranked = |task| Some((rank(self.job.task_state(task))?, task));
        let mut chosen: Vec<_> = self.job.plan().tasks().filter_map(ranked).collect();
        if chosen.len() > most {
            chosen.select_nth_unstable(most);
            chosen.truncate(most);
        }
        chosen.sort_by_key(|(_, task)| *task);
        self.describe(chosen.into_iter().map(|(_, task)| task))
    }

    fn describe(self, tasks: impl IntoIterator<Item = TaskIx>) -> Vec<api::Task> {
        let mut why_tasks = self.live.map(|(core, now)| core.why_tasks(self.job, now));
        let mut rooms = TaskRooms::of(self.job, self.live.map(|(core, _)| core));
        let describe = |task| self.task(task, rooms.take(task), || why_tasks.as_mut()?(task));
        tasks.into_iter().map(describe).collect()
    }

    fn task(
        self,
        task: TaskIx,
        room: TaskRoom,
        why_it_waits: impl FnOnce() -> Option<Cause>,
    ) -> api::Task {
        let job = self.job;
        let plan = job.plan();
        let state = job.task_state(task);
        let record = job.task_record(task);
        let why = match state {
            TaskState::Succeeded => None,
            TaskState::Failed => Some(
                record.first_failure.clone().map_or(Cause::Failures(record.failed), Cause::Failure),
            ),
            TaskState::Skipped => job.why_skipped(task),
            TaskState::Cancelled => job.why_cancelled(task),
            _ => why_it_waits(),
        };
        let is_over = !matches!(state, TaskState::Pending | TaskState::Running);
        let ended = if is_over { record.ended } else { None };
        api::Task {
            name: plan.task_name(task).clone(),
            role: plan.role(task),
            after: plan
                .graph
                .needs(task)
                .iter()
                .map(|edge| plan.task_name(edge.task).clone())
                .collect(),
            state: task_state(state),
            why: cause(why),
            replicas: counts(job.task_counts(task)),
            started_at: record.started.map(|started| self.dates.start_timestamp(started, ended)),
            ended_at: ended.map(|ended| self.dates.timestamp(ended)),
            command: None,
            image: None,
            folder: None,
            resources: by_resource(&room.each),
            nodes: room.places.nodes.into_iter().collect(),
            gpus: room.places.gpus.into_iter().collect(),
            used: record.usage.as_deref().and_then(task_use),
        }
    }
}

pub fn holder(dates: &Dates, job: &Job, holding: Holding) -> api::Holder {
    api::Holder {
        job: summary(dates, job.record(), &job.record().run, None),
        holds: by_resource(&holding.amounts),
        nodes: holding.places.nodes.into_iter().collect(),
        expected_end: holding.expected_end.map(|end| dates.timestamp(end)),
        latest_end: holding.latest_end.map(|end| dates.timestamp(end)),
    }
}

pub fn attempt(dates: &Dates, record: &AttemptRecord) -> api::Attempt {
    let ending = &record.ending;
    let is_known = ending.exit.code().is_some();
    api::Attempt {
        why: match &record.outcome {
            Outcome::Succeeded => Reason::default(),
            Outcome::Failed(fault) | Outcome::Retried(fault) => reason(fault.code(), fault),
            Outcome::Dismissed | Outcome::NotNeeded => cause(Some(Cause::NotNeeded)),
            Outcome::Interrupted(StopCause::Suspended) => cause(Some(Cause::Suspended)),
            Outcome::Interrupted(StopCause::Requeued) => reason("requeued", "a user requeued it"),
            Outcome::Interrupted(StopCause::Cancelled) => cause(Some(Cause::Cancelled)),
            Outcome::Interrupted(StopCause::Removed) => reason("removed", "a resize took it away"),
            Outcome::Interrupted(StopCause::Displaced) => reason("displaced", "its room was lost"),
            Outcome::Interrupted(StopCause::Preempted) => {
                reason("preempted", "it was evicted to make room for another job")
            }
            Outcome::Interrupted(StopCause::GangRestart) => {
                reason("gang_restart", "it was stopped with the rest of its gang")
            }
            Outcome::Interrupted(StopCause::Drained) => reason("drained", "its node was drained"),
            Outcome::Interrupted(StopCause::Restarted) => {
                reason("restarted", "a policy restarted it")
            }
            Outcome::Interrupted(StopCause::GangBroken) => cause(Some(Cause::GangBroken)),
            Outcome::Interrupted(
                StopCause::JobStopped
                | StopCause::Silent
                | StopCause::Timeout
                | StopCause::IdleGpus(_),
            ) => cause(Some(Cause::JobStopped)),
        },
        exit_code: ending.exit.code(),
        signal: if let Exit::Signal(signal) = ending.exit { Some(signal) } else { None },
        started_at: Some(dates.timestamp(ending.started)),
        duration_seconds: Some(ending.ended.since(ending.started).as_secs_f64()),
        cpu_seconds: is_known.then(|| ending.usage.cpu.as_secs_f64()),
        peak_memory_bytes: is_known.then_some(ending.usage.peak_memory.0),
        node: record.place.as_ref().map(|place| place.node.clone()),
        gpus: record.place.as_ref().map(|place| place.gpus.clone()).unwrap_or_default(),
    }
}

pub fn event(dates: &Dates, event: &Event) -> api::Event {
    api::Event {
        seq: event.seq,
        at: dates.timestamp(event.at),
        job: event.job,
        job_name: event.job_name.clone(),
        kind: event.what.kind().to_owned(),
        task: event.task.clone(),
        index: event.what.index(),
        message: event.to_string(),
        by: event.by.clone(),
    }
}
