//! What must hold of a queue's limits, of memory that grows, and of changes to a job that exists.

use ganger_controller::Committed;
use ganger_core::{AttemptId, Change, Effect, Exit, JobRecord, Start, Time};
use ganger_spec::{Bytes, Indexes, JobId, JobSpec, Name, TaskIx};

use super::{
    Check, Life, Observer,
    decisions::may_hold,
    require,
    starts::{memory_of, spec},
};
use crate::{
    engine::Engine,
    rig::{Label, Request},
    workload::DEFAULT_MEMORY,
};

/// Replicas whose cancel was acknowledged.
pub(super) struct CancelledRange {
    job: JobId,
    run: u32,
    task: Name,
    indexes: Indexes,
}

impl Life {
    pub(super) fn ran_out_of_memory(&self) -> bool {
        self.end == Some((Exit::OutOfMemory, false))
    }
}

impl Observer {
    pub(super) fn note_change(&mut self, request: &Request) {
        let id = match request {
            Request::Update(id, update) if !update.resources.is_empty() => id,
            Request::Retry(id, retry) if retry.changes_anything() => id,
            Request::Update(id, update) if update.ttl.is_some() => return self.resizes.doubt(*id),
            Request::CancelReplicas(id, ..) => {
                self.jobs.get_mut(id).expect("a known job").was_trimmed = true;
                return;
            }
            _ => return,
        };
        self.jobs.get_mut(id).expect("a known job").was_amended = true;
        self.resizes.doubt(*id);
    }

    pub fn check_acknowledged_change(&mut self, request: &Request) -> Check {
        let (id, task, given) = match request {
            Request::Update(id, update) => (id, &update.task, &update.resources),
            Request::Retry(id, retry) => (id, &retry.task, &retry.resources),
            Request::CancelReplicas(job, task, indexes) => {
                let run = self.jobs[job].seen.as_ref().map_or(0, |seen| seen.run);
                let range =
                    CancelledRange { job: *job, run, task: task.clone(), indexes: indexes.clone() };
                self.cancelled_ranges.push(range);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if let Some(task) = task
            && given.memory.is_some()
            && self.jobs[id].seen.is_some()
        {
            let stored = self.jobs[id].spec.tasks[task].resources.memory;
            require!(stored == given.memory, "job {id} forgot the new memory of {task}");
        }
        Ok(())
    }

    /// The job with as much memory as its tasks may have come to ask for.
    pub fn at_its_largest(&self, id: Option<JobId>, job: &JobSpec) -> JobSpec {
        let has_default = self.queues.iter().any(|queue| queue.default_memory.is_some());
        let mut job = job.clone();
        for (position, task) in (0..).map(TaskIx).zip(job.tasks.values_mut()) {
            if has_default {
                task.resources.memory.get_or_insert(DEFAULT_MEMORY);
            }
            let has_run_out = |id| self.lives_of_task(id, position).any(Life::ran_out_of_memory);
            if task.memory_growth.is_some() && id.is_some_and(has_run_out) {
                task.resources.memory = Some(Bytes::MAX);
            }
        }
        job
    }

    /// Checks a commit that was made when the controller's clock showed `now`.
    pub fn check_job_limits(
        &self,
        committed: &Committed,
        last_stored: AttemptId,
        now: Time,
    ) -> Check {
        for change in &committed.changes {
            if let Change::Job(record) = change {
                self.check_against_queue(record, now)?;
            }
        }
        for effect in &committed.effects {
            if let Effect::Start(start) = effect
                && start.attempt > last_stored
            {
                self.check_new_start(start)?;
            }
        }
        Ok(())
    }

    fn check_against_queue(&self, record: &JobRecord, now: Time) -> Check {
        let JobRecord { id, owner, run, .. } = record;
        let may_reset = self.jobs.get(id).is_none_or(|job| job.spec.suspend_resets_timeout);
        for queue in self.lineage(&record.queue) {
            let name = &queue.name;
            require!(
                queue.allow.as_ref().is_none_or(|allow| allow.users.contains(owner)),
                "job {id} is in queue {name}, which does not allow {owner}"
            );
            let is_overdue =
                run.started.zip(queue.max_timeout).is_some_and(|(from, most)| from + most < now);
            require!(
                !is_overdue || run.verdict.is_some() || may_reset,
                "job {id} goes on beyond the max_timeout of queue {name}"
            );
        }
        Ok(())
    }

    fn check_new_start(&self, start: &Start) -> Check {
        let label = Label(start);
        let job = &self.jobs[&start.job];
        let Some(seen) = &job.seen else { return Ok(()) };
        let task = spec(start);
        if job.was_amended {
            let wanted = &job.spec.tasks[start.task.at()].resources;
            require!(task.resources == *wanted, "{label} has the resources of an earlier plan");
        }
        if task.resources.memory.is_none() && !job.was_moved {
            let default = self.lineage(&seen.queue).find_map(|queue| queue.default_memory);
            require!(start.memory_limit() == default, "{label} lacks its queue's default memory");
        }
        let is_cancelled = |range: &CancelledRange| {
            (range.job, range.run) == (start.job, seen.run)
                && range.task == *start.plan.task_name(start.task)
                && range.indexes.contains(start.index)
        };
        require!(
            !self.cancelled_ranges.iter().any(is_cancelled)
                || job.spec.all_policies().next().is_some(),
            "{label} was started after it was cancelled"
        );
        Ok(())
    }

    /// A replica that grows on its own has its task's memory until it runs out, and then more.
    pub(super) fn check_growth(&self, start: &Start, run: u32, engine: &Engine) -> Check {
        let label = Label(start);
        let task = spec(start);
        let Some((factor, stated)) = task.memory_growth.zip(task.resources.memory) else {
            return Ok(());
        };
        let memory = memory_of(start);
        require!(memory >= stated.0, "{label} has less memory than its task states");
        let is_plain = task.gang.is_none()
            && !may_hold(start)
            && start.plan.spec().all_policies().next().is_none()
            && !self.jobs[&start.job].was_amended
            && !self.a_node_fell_silent;
        if !is_plain {
            return Ok(());
        }
        let mut earlier = self.lives_of_task(start.job, start.task);
        let Some(last) = earlier.rfind(|life| life.start.index == start.index && life.run == run)
        else {
            require!(memory == stated.0, "{label} has grown, and has never run out");
            return Ok(());
        };
        let had = memory_of(&last.start);
        let wanted = (had * factor.0 / 1000).next_multiple_of(Bytes::MIB.0);
        let node = &engine.nodes[&last.start.node].info;
        let (least, most) = match (last.ran_out_of_memory(), &node.shared) {
            (true, None) => (wanted.min(node.memory.0), wanted),
            (true, Some(_)) => (stated.0, wanted),
            (false, _) => (stated.0, had),
        };
        require!((least..=most).contains(&memory), "{label} has {memory} bytes after {had}");
        Ok(())
    }
}
