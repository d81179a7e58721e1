//! `retry`: a new run of a finished job, with what did not succeed.

use std::{ops::Range, sync::Arc};

use ganger_spec::{Role, TaskIx};
use thin_vec::ThinVec;

use super::outcome::keep_failure;
use crate::{
    AttemptRecord, Awaited, Change, Core, EventKind, FailedReplica, Job, Outcome, Part,
    PendingReplicas, PolicyState, Refusal, Run, SavedJob, TaskKey, TaskRecord, TaskState,
    TeamRecord, Time,
};

const EARLIER_RUNS_KEPT: usize = 8;

/// Works out a new run from the history of the old ones, which the core does not hold. It takes
/// time in proportion to that history, so it runs apart from the core.
pub struct RerunPlanner<'a> {
    job: &'a Job,
    part: Option<Part>,
    tasks: Vec<Draft>,
    failures: ThinVec<FailedReplica>,
    policy_state: PolicyState,
}

/// How one task begins the new run.
#[derive(Default)]
struct Draft {
    record: TaskRecord,
    pending: PendingReplicas,
    /// Replicas before this one are dealt with.
    next: u32,
}

/// A new run, ready to be opened.
#[derive(Debug)]
pub struct Rerun(pub(crate) SavedJob);

impl<'a> RerunPlanner<'a> {
    /// Begins to plan a new run of a finished job. With a `part`, other replicas that failed stay
    /// failed.
    pub fn new(job: &'a Job, part: Option<Part>) -> Result<Self, Refusal> {
        if job.record.run.ended.is_none() {
            return Err(Refusal::Live);
        }
        if job.succeeded() && job.policy_state().is_satisfied {
            return Err(Refusal::Satisfied);
        }
        let draft = |task| Draft {
            record: TaskRecord {
                replicas: job.task_record(task).replicas,
                timeout: job.task_record(task).timeout,
                ..TaskRecord::default()
            },
            ..Draft::default()
        };
        Ok(Self {
            job,
            part,
            tasks: job.plan.tasks().map(draft).collect(),
            failures: ThinVec::new(),
            policy_state: PolicyState::default(),
        })
    }

    /// Takes each replica's latest attempt, in rising order of index within a task.
    pub fn latest(&mut self, task: TaskIx, index: u32, number: u32, record: &AttemptRecord) {
        if self.job.is_surplus(task, index) {
            return;
        }
        self.untried(task, self.tasks[task.at()].next..index);
        let plan = &self.job.plan;
        let state = self.job.replica_state(task, index, Some(record));
        let chosen =
            self.part.is_none_or(|part| part.covers(task, index)) || self.is_in_chosen_gang(task);
        let draft = &mut self.tasks[task.at()];
        draft.next = index + 1;
        match (state, &record.outcome) {
            // A team needs all its members, even those that got to their end.
            _ if plan.role(task) != Role::Main || plan.team() == Some(task) => {
                draft.pending.push(index..index + 1, number)
            }
            (TaskState::Succeeded, _) => {
                draft.record.succeeded += 1;
                for tally in plan.success.tallies_of(&mut self.policy_state.tallies, task, index) {
                    tally.succeeded += 1;
                }
            }
            _ if chosen || state == TaskState::Skipped => {
                draft.pending.push(index..index + 1, number)
            }
            (TaskState::Failed, Outcome::Failed(fault)) => {
                let failure = FailedReplica {
                    task,
                    index,
                    label: self.job.label(task, index),
                    attempt: number,
                    fault: fault.clone(),
                    tolerated: plan.failure_rules(task).tolerates_all_failures(),
                };
                draft.record.note_failure(&failure);
                for tally in plan.success.tallies_of(&mut self.policy_state.tallies, task, index) {
                    tally.failed += 1;
                }
                keep_failure(&mut self.failures, &failure);
            }
            _ => draft.record.cancelled += 1,
        }
    }

    /// No part of a gang runs without the rest.
    fn is_in_chosen_gang(&self, task: TaskIx) -> bool {
        self.part
            .and_then(|part| self.job.plan.gang(part.task))
            .is_some_and(|members| members.contains(&task))
    }

    /// Deals with replicas that have never had an attempt.
    fn untried(&mut self, task: TaskIx, indexes: Range<u32>) {
        let regardless = self.is_in_chosen_gang(task)
            || self.job.plan.team() == Some(task)
            || self.job.plan.role(task) != Role::Main
            || self.job.leftover(task).0 == TaskState::Skipped;
        let chosen = match self.part {
            _ if regardless => indexes.clone(),
            None => indexes.clone(),
            Some(Part { task: other, .. }) if other != task => 0..0,
            Some(Part { index: None, .. }) => indexes.clone(),
            Some(Part { index: Some(one), .. }) => {
                one.max(indexes.start)..(one + 1).min(indexes.end)
            }
        };
        let draft = &mut self.tasks[task.at()];
        draft.record.cancelled += (indexes.len() - chosen.len()) as u32;
        draft.pending.push(chosen, 0);
    }

    pub fn finish(mut self) -> Result<Rerun, Refusal> {
        let job = self.job;
        let plan = &job.plan;
        for task in plan.tasks() {
            self.untried(task, self.tasks[task.at()].next..job.task_record(task).replicas);
        }
        let is_unfinished = |task| {
            !matches!(job.task_state(task), TaskState::Succeeded | TaskState::Skipped)
                || (job.task_state(task) == TaskState::Skipped && !job.succeeded())
        };
        let has_work = match self.part {
            Some(Part { task, index: Some(index) })
                if !self.tasks[task.at()].pending.contains(index) =>
            {
                false
            }
            Some(Part { task, .. }) => is_unfinished(task),
            None => !job.succeeded() || plan.tasks().any(is_unfinished),
        };
        if !has_work {
            return Err(Refusal::NothingToRetry);
        }
        // A sidecar runs only beside a main task, so its failure cannot be made good on its own.
        let runs_again = |task: TaskIx| {
            plan.role(task) == Role::Main && !self.tasks[task.at()].pending.is_empty()
        };
        let is_failed_sidecar = |task: TaskIx| {
            plan.role(task) == Role::Sidecar
                && !plan.failure_rules(task).tolerates_all_failures()
                && job.task_record(task).failed > 0
        };
        if plan.tasks().any(is_failed_sidecar) && !plan.tasks().any(runs_again) {
            return Err(Refusal::OnlySidecars);
        }
        // Dependants come first, so that a sidecar needed only by another sidecar is seen too.
        for &task in
            plan.graph.order().iter().rev().filter(|task| plan.role(**task) == Role::Sidecar)
        {
            let dependants = plan.graph.dependants(task);
            let idle = |task: TaskIx| self.tasks[task.at()].pending.is_empty();
            if job.task_record(task).failed == 0
                && !dependants.is_empty()
                && dependants.iter().all(|edge| idle(edge.task))
            {
                let draft = &mut self.tasks[task.at()];
                draft.pending = PendingReplicas::default();
                draft.record.succeeded = draft.record.replicas;
            }
        }

        let mut record = job.record.clone();
        let number = record.run.number + 1;
        // `ran` is set so that `finally` runs again even if nothing else has to.
        let run =
            Run {
                number,
                failures: self.failures,
                policy_state: self.policy_state.into(),
                ran: record.run.ran,
                team: record.run.team.as_ref().map(|team| {
                    Box::new(TeamRecord { epoch: team.epoch, ..TeamRecord::default() })
                }),
                ..Run::default()
            };
        record.earlier_runs.push(std::mem::replace(&mut record.run, run));
        record.earlier_runs.drain(..record.earlier_runs.len().saturating_sub(EARLIER_RUNS_KEPT));
        let mut saved = SavedJob::fresh(record, Arc::clone(plan), job.awaiting.all().to_vec());
        for (task, mut draft) in plan.tasks().zip(self.tasks) {
            if draft.pending.is_empty() {
                let before = job.task_record(task);
                draft.record.started = before.started;
                draft.record.ended = before.ended;
            }
            saved.tasks.push((task, draft.record));
            saved.pending.push((task, draft.pending));
        }
        Ok(Rerun(saved))
    }
}

impl Job {
    fn succeeded(&self) -> bool {
        matches!(self.record.run.verdict.as_deref(), Some((crate::Verdict::Succeeded, _)))
    }
}

impl Rerun {
    pub fn plan(&self) -> &crate::Plan {
        &self.0.plan
    }

    pub fn plan_mut(&mut self) -> &mut Arc<crate::Plan> {
        &mut self.0.plan
    }

    /// What the last run waited for, as it stood when that run ended.
    pub fn awaited(&self) -> &[Awaited] {
        &self.0.after
    }

    pub fn record(&self) -> &crate::JobRecord {
        &self.0.record
    }
}

impl Core {
    /// Opens the new run. `after` is what the job waits for, as things stand now.
    pub fn retry(&mut self, now: Time, rerun: Rerun, after: Vec<Awaited>) -> Result<(), Refusal> {
        self.now = now;
        let Rerun(mut saved) = rerun;
        let job = saved.record.id;
        let run = saved.record.run.number;
        if self.jobs.contains_key(&job) {
            return Err(Refusal::Live);
        }
        if self
            .allocations
            .values()
            .any(|allocation| allocation.job == job && allocation.is_stuck())
        {
            return Err(Refusal::Stuck);
        }
        saved.after = after;
        for ((task, record), (_, pending)) in saved.tasks.iter().zip(&saved.pending) {
            let key = TaskKey { job, run, task: *task };
            self.output.changes.push(Change::Reopened(key, record.clone(), pending.clone()));
        }
        self.open_run(saved, EventKind::Retried { run });
        Ok(())
    }
}
