//! Judges a pipeline by what its processes have really done. It calls none of the core's logic.

use std::collections::{BTreeMap, BTreeSet};

use ganger_api::{self as api, TaskState};
use ganger_core::{AttemptId, Exit, Start};
use ganger_spec::{Condition, JobSpec, Name, TaskSpec};

use super::workload::SPOILT;
use crate::{
    Tally,
    failure::{Check, require},
    rig::Label,
};

/// A task's name, and an index.
type Replica = (Name, u32);

#[derive(Default)]
pub struct Observer {
    /// The job as it was submitted.
    pub job: Option<JobSpec>,
    pub may_have_cancelled: bool,
    /// The processes that run, each with the items that it writes.
    running: BTreeMap<AttemptId, (Start, Vec<String>)>,
    /// The replicas that have succeeded, each with its items.
    succeeded: BTreeMap<Replica, Vec<String>>,
    /// The replicas of which an attempt has failed.
    failed: BTreeSet<Replica>,
}

fn replica(start: &Start) -> Replica {
    (start.plan.task_name(start.task).clone(), start.index)
}

impl Observer {
    fn tasks(&self) -> impl Iterator<Item = (&Name, &TaskSpec)> {
        self.job.iter().flat_map(|job| &job.tasks)
    }

    fn task(&self, name: &Name) -> &TaskSpec {
        &self.job.as_ref().expect("a job").tasks[name]
    }

    /// The items of all of a source's replicas, once each has succeeded.
    fn items_of(&self, source: &Name) -> Option<Vec<String>> {
        let lists =
            (0..self.size(source)?).map(|index| self.succeeded.get(&(source.clone(), index)));
        Some(lists.collect::<Option<Vec<_>>>()?.into_iter().flatten().cloned().collect())
    }

    /// How many replicas a task has, if that is known yet.
    fn size(&self, name: &Name) -> Option<u32> {
        let task = self.task(name);
        match task.source() {
            Some(source) => Some((self.items_of(source)?.len() * for_each_item(task)) as u32),
            None => task.replicas,
        }
    }

    /// Whether those that wait for the replica's success may go on.
    fn has_passed(&self, replica: &Replica) -> bool {
        self.succeeded.contains_key(replica)
            || (self.task(&replica.0).allow_failure && self.failed.contains(replica))
    }

    /// Whether all of a task has passed. One that has no replicas stands for what it waits for.
    fn have_all_passed(&self, name: &Name) -> bool {
        match self.size(name) {
            Some(0) => self.task(name).after.iter().all(|(needed, condition)| {
                *condition == Condition::Ended || self.have_all_passed(needed)
            }),
            Some(size) => (0..size).all(|index| self.has_passed(&(name.clone(), index))),
            None => false,
        }
    }

    pub fn began(&mut self, start: Start, items: Vec<String>, tally: &mut Tally) -> Check {
        let label = Label(&start);
        let own @ (name, index) = &replica(&start);
        let task = self.task(name);
        let running = || self.running.values().map(|(other, _)| replica(other));
        require!(!self.succeeded.contains_key(own), "{label} had succeeded");
        require!(running().all(|other| other != *own), "{label} runs twice at once");
        require!(Some(start.replicas) == self.size(name), "{label} is one of {}", start.replicas);
        for (needed, condition) in &task.after {
            let is_running = running().any(|(other, _)| other == *needed);
            let is_met = match condition {
                Condition::Each => self.has_passed(&(needed.clone(), *index)),
                Condition::Succeeded => self.have_all_passed(needed) && !is_running,
                _ => !is_running,
            };
            require!(is_met, "{label} began before {needed} had {condition}");
            if *condition == Condition::Each && is_running {
                tally.count("pipeline", "began beside its upstream task");
            }
        }
        if let Some(items) = task.source().and_then(|source| self.items_of(source)) {
            let expected = ("GANGER_ITEM", &*items[*index as usize / for_each_item(task)]);
            let given = start.plan.task(start.task).parameters(*index);
            require!(given.first() == Some(&expected), "{label} has {given:?}, not {expected:?}");
            tally.count("pipeline", "began with an item that was found");
        }
        self.running.insert(start.attempt, (start, items));
        Ok(())
    }

    /// Returns a line for the history.
    pub fn ended(&mut self, attempt: AttemptId, exit: Exit, stopped: bool) -> String {
        let (start, items) = self.running.remove(&attempt).expect("it began");
        let line =
            format!("{} ended by {exit:?} with {items:?}, stopped: {stopped}", Label(&start));
        if !stopped && exit == Exit::Code(0) && items != [SPOILT] {
            self.succeeded.insert(replica(&start), items);
        } else if !stopped {
            self.failed.insert(replica(&start));
        }
        line
    }

    /// Checks what a client is told of each replica of the finished job.
    pub fn check_states(
        &self,
        job: &api::Job,
        states: &BTreeMap<Replica, TaskState>,
        tally: &mut Tally,
    ) -> Check {
        let count = |wanted| states.values().filter(|state| **state == wanted).count() as u64;
        let api::Counts { succeeded, failed, skipped, cancelled, total, .. } = job.replicas;
        let ends =
            [TaskState::Succeeded, TaskState::Failed, TaskState::Skipped, TaskState::Cancelled];
        require!(
            ends.map(count) == [succeeded, failed, skipped, cancelled],
            "{job:?} has {states:?}"
        );
        require!(succeeded + failed + skipped + cancelled == total, "{job:?} has work left");
        require!(cancelled == 0 || self.may_have_cancelled, "nobody cancelled in {states:?}");
        let passes = |name: &Name, state| {
            state == TaskState::Succeeded
                || (state == TaskState::Failed && self.task(name).allow_failure)
        };
        for (own @ (name, index), &state) in states {
            let has_succeeded = self.succeeded.contains_key(own);
            require!(has_succeeded == (state == TaskState::Succeeded), "{own:?} is {state:?}");
            if state != TaskState::Skipped {
                continue;
            }
            let task = self.task(name);
            let is_own_upstream_bad = task
                .upstreams()
                .any(|upstream| !passes(upstream, states[&(upstream.clone(), *index)]));
            let waits_for_all =
                |(_, condition): &(_, &Condition)| **condition == Condition::Succeeded;
            let mut needed = task.after.iter().filter(waits_for_all).map(|(needed, _)| needed);
            let is_task_ruled_out = needed.any(|needed| !self.have_all_passed(needed))
                || task.source().is_some_and(|source| !self.have_all_passed(source));
            // A cancel can also take back a failure that was allowed, or end a task that has no items.
            let has_other_needs =
                task.source().is_some() || task.after.len() > task.upstreams().count();
            let has_cause = is_own_upstream_bad
                || is_task_ruled_out
                || (has_other_needs && self.may_have_cancelled);
            require!(has_cause, "{own:?} was skipped for nothing in {states:?}");
            if is_own_upstream_bad && job.replicas.succeeded > 0 {
                tally.count("pipeline", "skipped for its own upstream task");
            }
        }
        if self.tasks().any(|(name, _)| self.size(name) == Some(0)) {
            tally.count("pipeline", "found nothing");
        }
        if job.run > 1 {
            tally.count("pipeline", "retried");
        }
        Ok(())
    }

    pub fn check_all_is_done(&self) -> Check {
        for (name, _) in self.tasks() {
            require!(self.have_all_passed(name), "the job has succeeded without all of {name}");
        }
        Ok(())
    }
}

/// How many replicas the task has for each item. Its matrix has at most one variable.
fn for_each_item(task: &TaskSpec) -> usize {
    task.matrix.values().next().map_or(1, Vec::len)
}
