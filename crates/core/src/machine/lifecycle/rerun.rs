//! `retry`: a new run of a finished job, with what did not succeed.

use std::{ops::Range, sync::Arc};

use ganger_spec::{Indexes, Role, TaskIx};
use rangemap::RangeMap;
use thin_vec::ThinVec;

use super::outcome::keep_failure;
use crate::{
    Amendment, AttemptRecord, Awaited, Change, Core, EventKind, FailedReplica, Job, Mark,
    MarkedRange, Outcome, PendingReplicas, Plan, PolicyState, QueueTerms, Refusal, Run, SavedJob,
    Subset, TaskKey, TaskRecord, TaskState, TeamRecord, Time,
};

const EARLIER_RUNS_KEPT: usize = 8;

/// Works out a new run from the history of the old ones, which the core does not hold. It takes
/// time in proportion to that history, so it runs apart from the core.
pub struct RerunPlanner<'a> {
    job: &'a Job,
    /// The new run's plan, which is the job's own unless there is an amendment.
    plan: Arc<Plan>,
    amendment: Option<Amendment>,
    part: Option<Subset>,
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
    /// The replicas that had succeeded or failed, and stay so.
    ends: RangeMap<u32, Mark>,
}

impl Draft {
    /// The marks of the replicas that do not run again. Those that never ended stay cancelled.
    fn marks(&self) -> Vec<MarkedRange> {
        let all = 0..self.record.replicas;
        let mut marks = self.ends.clone();
        marks.extend(self.ends.gaps(&all).map(|gap| (gap, Mark::Cancelled)));
        for range in self.pending.ranges() {
            marks.remove(range);
        }
        marks.into_iter().map(|(indexes, mark)| MarkedRange { indexes, mark }).collect()
    }
}

/// A new run, ready to be opened.
#[derive(Debug)]
pub struct Rerun {
    pub(crate) saved: SavedJob,
    amendment: Option<Amendment>,
}

impl<'a> RerunPlanner<'a> {
    /// Begins to plan a new run of a finished job. With a `part`, other replicas that failed stay
    /// failed. An amendment's plan has the say in all settings, even those that `update` had changed.
    pub fn new(
        job: &'a Job,
        part: Option<Subset>,
        amendment: Option<Amendment>,
    ) -> Result<Self, Refusal> {
        if job.record.run.ended.is_none() {
            return Err(Refusal::Live);
        }
        if job.succeeded() && job.policy_state().is_satisfied {
            return Err(Refusal::Satisfied);
        }
        let plan = Arc::clone(amendment.as_ref().map_or(&job.plan, |amendment| &amendment.plan));
        let draft = |task| Draft {
            record: TaskRecord {
                replicas: plan.replicas(task),
                timeout: if amendment.is_some() { None } else { job.task_record(task).timeout },
                ..TaskRecord::default()
            },
            ..Draft::default()
        };
        Ok(Self {
            job,
            part,
            tasks: plan.tasks().map(draft).collect(),
            plan,
            amendment,
            failures: ThinVec::new(),
            policy_state: PolicyState::default(),
        })
    }

    /// Takes each replica's latest attempt, in rising order of index within a task.
    pub fn latest(&mut self, task: TaskIx, index: u32, number: u32, record: &AttemptRecord) {
        if index >= self.plan.replicas(task) {
            return;
        }
        self.untried(task, self.tasks[task.at()].next..index);
        let plan = &self.plan;
        let state = self.job.replica_state(task, index, Some(record));
        let chosen = self.part.as_ref().is_none_or(|part| part.covers(task, index))
            || self.is_in_chosen_gang(task);
        let is_new = self.job.is_surplus(task, index);
        let draft = &mut self.tasks[task.at()];
        draft.next = index + 1;
        match (state, &record.outcome) {
            // A team needs all its members, even those that got to their end.
            _ if is_new || plan.role(task) != Role::Main || plan.team() == Some(task) => {
                draft.pending.push(index..index + 1, number)
            }
            (TaskState::Succeeded, _) => {
                draft.record.succeeded += 1;
                draft.ends.insert(index..index + 1, Mark::Succeeded);
                for tally in plan.success.tallies_of(&mut self.policy_state.tallies, task, index) {
                    tally.succeeded += 1;
                }
            }
            _ if chosen || state == TaskState::Skipped => {
                draft.pending.push(index..index + 1, number)
            }
            // A failure stands even if a later run was cancelled before it got to the replica.
            (_, Outcome::Failed(fault)) => {
                draft.ends.insert(index..index + 1, Mark::Failed);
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
            .as_ref()
            .and_then(|part| self.plan.gang(part.task))
            .is_some_and(|members| members.contains(&task))
    }

    /// Deals with replicas that have never had an attempt. Those that were skipped for the ones that
    /// they follow wait for those again, and so run if these now succeed.
    fn untried(&mut self, task: TaskIx, indexes: Range<u32>) {
        let mut next = indexes.start;
        for skipped in self.job.skipped_among(task, indexes.clone()) {
            self.left_waiting(task, next..skipped.start);
            next = skipped.end;
            self.tasks[task.at()].pending.push(skipped, 0);
        }
        self.left_waiting(task, next..indexes.end);
    }

    /// Deals with replicas that were still waiting when their task or their job was over. Those that
    /// an amendment adds all run.
    fn left_waiting(&mut self, task: TaskIx, indexes: Range<u32>) {
        if indexes.is_empty() {
            return;
        }
        let had = if self.is_old(task) { self.job.plan.replicas(task) } else { 0 };
        let first_new = had.clamp(indexes.start, indexes.end);
        let old = indexes.start..first_new;
        let regardless = old.is_empty()
            || self.is_in_chosen_gang(task)
            || self.plan.team() == Some(task)
            || self.plan.role(task) != Role::Main
            || self.plan.awaits_items(task)
            || self.job.leftover(task).0 == TaskState::Skipped;
        let chosen = match &self.part {
            _ if regardless => vec![old.clone()],
            Some(part) if part.task != task => Vec::new(),
            Some(Subset { indexes: Some(some), .. }) => some.within(old.clone()).collect(),
            _ => vec![old.clone()],
        };
        let draft = &mut self.tasks[task.at()];
        draft.record.cancelled += old.len() as u32;
        for stretch in chosen {
            draft.record.cancelled -= stretch.len() as u32;
            draft.pending.push(stretch, 0);
        }
        draft.pending.push(first_new..indexes.end, 0);
    }

    /// Whether the last run had the task.
    fn is_old(&self, task: TaskIx) -> bool {
        task.at() < self.job.plan.task_count()
    }

    fn has_failed(&self, task: TaskIx) -> bool {
        self.is_old(task) && self.job.task_record(task).failed > 0
    }

    pub fn finish(mut self) -> Result<Rerun, Refusal> {
        let job = self.job;
        let plan = &Arc::clone(&self.plan);
        for task in plan.tasks() {
            self.untried(task, self.tasks[task.at()].next..plan.replicas(task));
        }
        let has_grown = |task| !self.is_old(task) || plan.replicas(task) > job.plan.replicas(task);
        let is_unfinished = |task| {
            !matches!(job.task_state(task), TaskState::Succeeded | TaskState::Skipped)
                || (job.task_state(task) == TaskState::Skipped && !job.succeeded())
        };
        let has_work = match &self.part {
            Some(Subset { task, indexes }) => {
                let pending = &self.tasks[task.at()].pending;
                let has_pending =
                    |some: &Indexes| some.within(0..u32::MAX).any(|range| pending.overlaps(range));
                indexes.as_ref().is_none_or(has_pending)
                    && (is_unfinished(*task) || has_grown(*task))
            }
            None => {
                !job.succeeded()
                    || job.plan.tasks().any(is_unfinished)
                    || plan.tasks().any(has_grown)
            }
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
                && self.has_failed(task)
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
            if !self.has_failed(task)
                && !dependants.is_empty()
                && dependants.iter().all(|edge| idle(edge.task))
            {
                let draft = &mut self.tasks[task.at()];
                draft.pending = PendingReplicas::default();
                draft.record.succeeded = draft.record.replicas;
            }
        }

        for (task, draft) in job.plan.tasks().zip(&mut self.tasks) {
            if draft.pending.is_empty() {
                draft.record.usage = job.task_record(task).usage.clone();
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
        if self.amendment.is_some() {
            let header = plan.header();
            record.labels = header.labels.clone().into();
            record.queue = header.queue;
            record.priority = header.priority;
            record.ttl = header.ttl;
            record.timeout = None;
            record.concurrency = header.concurrency.cloned().into();
        }
        let mut saved = SavedJob::fresh(record, Arc::clone(plan), job.awaiting.all().to_vec());
        saved.written = job.fan_out.written.clone();
        for (task, mut draft) in plan.tasks().zip(self.tasks) {
            if draft.pending.is_empty()
                && let Some(before) = job.tasks.get(task.at())
            {
                draft.record.started = before.record.started;
                draft.record.ended = before.record.ended;
            }
            if plan.has_marks(task) {
                saved.marks.insert(task, draft.marks());
            }
            saved.tasks.push((task, draft.record));
            saved.pending.push((task, draft.pending));
        }
        Ok(Rerun { saved, amendment: self.amendment })
    }
}

impl Job {
    fn succeeded(&self) -> bool {
        matches!(self.record.run.verdict.as_deref(), Some((crate::Verdict::Succeeded, _)))
    }
}

impl Rerun {
    pub fn plan(&self) -> &Plan {
        &self.saved.plan
    }

    pub fn plan_mut(&mut self) -> &mut Arc<Plan> {
        &mut self.saved.plan
    }

    pub fn amendment(&self) -> Option<&Amendment> {
        self.amendment.as_ref()
    }

    /// What the new run asks of its queue.
    pub fn queue_terms(&self) -> QueueTerms {
        let SavedJob { record, plan, tasks, .. } = &self.saved;
        let of_tasks =
            tasks.iter().filter_map(|(task, own)| own.timeout.or(plan.lowered(*task).timeout));
        QueueTerms {
            queue: record.queue.clone(),
            longest_timeout: record.timeout.or(plan.timeout).max(of_tasks.max()),
            ..QueueTerms::from(&*plan.submission)
        }
    }

    /// What the last run waited for, as it stood when that run ended.
    pub fn awaited(&self) -> &[Awaited] {
        &self.saved.after
    }

    pub fn record(&self) -> &crate::JobRecord {
        &self.saved.record
    }
}

impl Core {
    /// Opens the new run. `after` is what the job waits for, as things stand now.
    pub fn retry(&mut self, now: Time, rerun: Rerun, after: Vec<Awaited>) -> Result<(), Refusal> {
        self.now = now;
        let Rerun { mut saved, amendment } = rerun;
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
        for (&task, marks) in &saved.marks {
            self.output.changes.push(Change::Carried(TaskKey { job, run, task }, marks.clone()));
        }
        self.open_run(saved, EventKind::Retried { run });
        if let Some(amendment) = amendment {
            self.record_amendment(job, amendment);
        }
        Ok(())
    }
}
