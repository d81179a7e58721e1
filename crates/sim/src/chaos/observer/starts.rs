//! What must hold whenever a process begins.

use ganger_api::JobState;
use ganger_core::{Exit, NodeInfo, Start};
use ganger_spec::{
    Action, Condition, JobCondition, Milli, Name, OnLost, Resources, TaskIx, TaskSpec,
};

use super::{Check, Life, Observer, policies::may_do, require};
use crate::{
    engine::{Engine, Excuse, real_cpu},
    rig::Label,
};

pub(super) fn spec(start: &Start) -> &TaskSpec {
    &start.plan.spec().tasks[start.task.at()]
}

/// The cpu that the attempt really requests, if its task states any.
pub(super) fn cpu_of(start: &Start) -> Option<u64> {
    real_cpu(start.plan.spec(), spec(start))
}

/// The memory that the attempt may use, if its task or its start states any.
pub(super) fn memory_of(start: &Start) -> u64 {
    start.memory_limit().unwrap_or_default().0
}

pub(super) fn used_outside(node: &NodeInfo) -> u64 {
    node.shared.as_ref().and_then(|shared| shared.used.cpu).unwrap_or_default().0
}

pub(super) fn is_selected(node: &NodeInfo, task: &TaskSpec) -> bool {
    task.placement.selector.iter().all(|(label, value)| node.labels.get(label) == Some(value))
}

pub(super) fn is_tainted_for(node: &NodeInfo, task: &TaskSpec) -> bool {
    node.shared.as_ref().is_some_and(|shared| !shared.taints.is_empty())
        && task.placement.tolerate.is_empty()
}

impl Observer {
    /// Nothing is overbooked, not even by a process that has been given up on.
    pub(super) fn check_room(&self, start: &Start, engine: &Engine) -> Check {
        let label = Label(start);
        let node = &engine.nodes[&start.node].info;
        let alive = self.lives.values().filter(|life| life.is_alive()).map(|life| &life.start);
        let here: Vec<_> = alive.filter(|other| other.node == start.node).chain([start]).collect();
        let sum = |amount: &dyn Fn(&Resources) -> Option<u64>| -> u64 {
            here.iter().filter_map(|start| amount(&spec(start).resources)).sum()
        };
        require!(
            here.iter().filter_map(|start| cpu_of(start)).sum::<u64>() + used_outside(node)
                <= node.cpu.0,
            "{label} overbooks the cpu of {}",
            node.name
        );
        require!(
            here.iter().map(|start| memory_of(start)).sum::<u64>() <= node.memory.0,
            "{label} overbooks memory"
        );
        for name in spec(start).resources.named.keys() {
            let has = node.named.get(name).map_or(0, |amount| amount.0);
            require!(
                sum(&|resources| Some(resources.named.get(name)?.0)) <= has,
                "{label} overbooks {name}"
            );
        }
        require!(
            is_selected(node, spec(start)) || self.relabelled.contains(&node.name),
            "{label} ignores its selector"
        );
        require!(!is_tainted_for(node, spec(start)), "{label} ignores a taint");
        let gpu = |start: &Start| spec(start).resources.gpu.unwrap_or_default().0;
        let devices = gpu(start).div_ceil(Milli::ONE.0);
        require!(start.devices.len() as u64 == devices, "{label} has the wrong number of GPUs");
        for device in &start.devices {
            let sharers = here.iter().filter(|other| other.devices.contains(device));
            let shares: u64 = sharers.map(|other| gpu(other).min(Milli::ONE.0)).sum();
            require!(
                node.gpus.contains(device) && shares <= Milli::ONE.0,
                "{label} overbooks gpu{device}"
            );
        }
        Ok(())
    }

    pub(super) fn check_start(&self, start: &Start, run: u32) -> Check {
        let label = Label(start);
        let seen = self.jobs.get(&start.job).and_then(|job| job.seen.as_ref());
        require!(seen.is_some_and(|job| !job.state.is_final()), "{label} began outside a live job");
        self.check_replica(start, run)?;
        // A resize changes what it takes to meet a condition, also for starts that are under way.
        if !self.resizes.may_have_changed(start.job) {
            self.check_order(start, run)?;
        }
        self.check_restarts(start, run)?;

        let task = spec(start);
        let siblings = self.lives_of_task(start.job, start.task);
        let running = siblings.filter(|life| life.is_alive() && life.excuse.is_none()).count();
        require!(
            task.parallelism.is_none_or(|most| running < most as usize),
            "{label} exceeds parallelism"
        );
        let is_beside =
            |life: &Life| life.is_alive() && life.excuse.is_none() && life.start.node == start.node;
        let has_neighbour = self.lives_of_task(start.job, start.task).any(is_beside);
        require!(
            !task.placement.one_per_node || !has_neighbour,
            "{label} shares a node with a sibling"
        );
        require!(
            task.finally == start.verdict.is_some(),
            "{label} has a verdict only if it is finally"
        );
        Ok(())
    }

    fn check_replica(&self, start: &Start, run: u32) -> Check {
        let label = Label(start);
        let task = spec(start);
        let earlier = self
            .lives_of_task(start.job, start.task)
            .filter(|life| life.start.index == start.index);
        let awaited_ready = task.ready.is_some()
            && (self.is_awaited_ready(start) || self.resizes.may_have_changed(start.job));
        let mut failures = 0;
        for life in earlier {
            let before = Label(&life.start);
            require!(
                !life.is_alive() || life.excuse == Some(Excuse::NodeSilent),
                "{label} overlaps {before}"
            );
            if life.excuse.is_some() {
                continue;
            }
            require!(
                life.start.number < start.number,
                "{label} is numbered no later than {before}"
            );
            if self.resizes.may_have_removed(start.job, start.task, start.index) {
                continue;
            }
            let succeeded = life.exited_cleanly() && (life.ready || !awaited_ready);
            let was_restarted = life.start.restarts != start.restarts
                || (life.run < run
                    && start.plan.spec().all_policies().any(|policy| policy.action.restarts()));
            let runs_again_on_retry = (task.sidecar || task.finally) && life.run < run;
            require!(
                !succeeded || runs_again_on_retry || was_restarted,
                "{label} began though {before} had succeeded"
            );
            if life.run == run {
                // An attempt that fails while its gang is being stopped is forgiven.
                let is_forgiven = task.gang.is_some()
                    || was_restarted
                    || may_do(start.plan.spec(), Action::SuspendJob);
                let may_have_grown =
                    task.memory_growth.is_some() && task.retries == 0 && life.ran_out_of_memory();
                failures += u32::from(life.failed() && !is_forgiven && !may_have_grown);
                let was_lost = matches!(life.end, Some((Exit::Lost(_), false)));
                require!(
                    !was_lost || task.on_lost == OnLost::Retry,
                    "{label} began though {before} was lost"
                );
                let refused = !is_forgiven
                    && !task.retry_on.is_empty()
                    && life.end == Some((Exit::Code(1), false));
                require!(!refused, "{label} retries an exit code that is not listed");
            }
        }
        require!(failures <= task.retries, "{label} began after {failures} failures");
        Ok(())
    }

    fn is_awaited_ready(&self, start: &Start) -> bool {
        let name = start.plan.task_name(start.task);
        let mut conditions =
            start.plan.spec().tasks.values().flat_map(|task| [&task.after, &task.after_any]);
        conditions.any(|conditions| conditions.get(name) == Some(&Condition::Ready))
    }

    fn check_order(&self, start: &Start, run: u32) -> Check {
        let label = Label(start);
        let task = spec(start);
        let job = start.plan.spec();
        let holds = |(name, condition): (&Name, &Condition)| self.has_met(start, name, *condition);
        require!(task.after.iter().all(holds), "{label} began before all of its `after`");
        let any_holds = task.after_any.is_empty() || task.after_any.iter().any(holds);
        require!(any_holds, "{label} began before any of its `after_any`");

        let name = start.plan.task_name(start.task);
        for life in self.lives_of(start.job).filter(|life| life.excuse.is_none()) {
            let other = spec(&life.start);
            let before = Label(&life.start);
            require!(
                !task.finally || other.finally || !life.is_alive(),
                "{label} began beside {before}"
            );
            let needed_the_end = (other.finally && !task.finally)
                || other
                    .after
                    .get(name)
                    .is_some_and(|condition| *condition >= Condition::Succeeded);
            require!(
                !needed_the_end || life.run < run || (start.restarts > 0 && !other.finally),
                "{label} began after {before}, which came too early"
            );
        }

        // A later run of either job may rest on an earlier run of the other.
        if run != 1 {
            return Ok(());
        }
        for (other, condition) in &job.after {
            let seen = other.id().and_then(|id| self.jobs.get(&id)?.seen.as_ref());
            let is_met = |state| match condition {
                JobCondition::Succeeded => state == JobState::Succeeded,
                JobCondition::Failed => state == JobState::Failed,
                _ => JobState::is_final(state),
            };
            require!(
                seen.is_none_or(|seen| seen.run > 1 || is_met(seen.state)),
                "{label} began before job {other}"
            );
        }
        Ok(())
    }

    /// Whether what has really happened allows for the condition to have held.
    fn has_met(&self, start: &Start, name: &Name, condition: Condition) -> bool {
        let (position, _, needed) = start.plan.spec().tasks.get_full(name).expect("a valid job");
        let lives = self.lives_of_task(start.job, TaskIx(position as u32));
        let is_quiet = lives.clone().all(|life| !life.is_alive() || life.excuse.is_some());
        let replicas_that = |has: &dyn Fn(&Life) -> bool| {
            let has =
                |index: &u32| lives.clone().any(|life| life.start.index == *index && has(life));
            (0..needed.replica_count() as u32).filter(has).count() as u64
        };
        let every_replica =
            |has: &dyn Fn(&Life) -> bool| replicas_that(has) == needed.replica_count();
        // A start that was lost or abandoned can fail its task without ever having been seen.
        let may_fail_unseen = self.a_node_fell_silent || self.has_abandoned_unseen;
        match condition {
            Condition::Started => may_fail_unseen || every_replica(&|_| true),
            Condition::Ready => {
                replicas_that(&|life| life.ready || needed.ready.is_none())
                    >= needed.min_ready.map_or(needed.replica_count(), u64::from)
            }
            Condition::Succeeded if needed.allow_failure => is_quiet,
            Condition::Succeeded => is_quiet && every_replica(&Life::exited_cleanly),
            Condition::Failed => {
                let is_flawed =
                    |life: &Life| !life.exited_cleanly() || !life.ready || life.excuse.is_some();
                is_quiet && (may_fail_unseen || lives.clone().any(is_flawed))
            }
            Condition::Ended => is_quiet,
            Condition::Each => unreachable!("only the simulator of pipelines has this"),
        }
    }
}
