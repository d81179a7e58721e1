//! Attempts whose node an orchestrator chooses, and the gangs that wait for its choices.
//!
//! An allocation on a shared node begins where the scheduler found room for it, and moves to where
//! its attempt is bound. A gang's members are bound one at a time, and any may find no node, so
//! none starts a process until the minimum is bound.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{Bytes, JobId, Milli, Name, TaskIx};

use crate::{
    Allocation, AllocationId, Amounts, Attempt, AttemptId, Core, Dimension, Incarnation, Job,
    ObstacleKind, Placing, Start, StopCause, records::GangWait,
};

impl Allocation {
    /// Its attempt's wait for its gang, unless the attempt is being stopped.
    fn gang_wait(&self) -> Option<GangWait> {
        let attempt = self.live().next()?;
        if attempt.recall.is_some() { None } else { attempt.awaits_gang.as_deref().copied() }
    }
}

impl Job {
    /// The cpu and the memory that a start in this room names.
    pub(crate) fn stated_size(&self, task: TaskIx, room: &Amounts) -> (Milli, Bytes) {
        match self.learned_size(task) {
            Some(size) => (size.cpu, size.memory),
            None => (Milli(room.get(&Dimension::Cpu)), Bytes(room.get(&Dimension::Memory))),
        }
    }
}

/// How many of a task's replicas wait for their gang, and how many of those are bound.
#[derive(Clone, Copy, Default)]
struct Waiters {
    all: u32,
    bound: u32,
}

impl Core {
    /// `None` unless the allocation is on a shared node.
    pub(super) fn placing(
        &self,
        allocation: &Allocation,
        attempt: &Attempt,
    ) -> Option<Box<Placing>> {
        let job = &self.jobs[&allocation.job];
        let node = &allocation.spot.node;
        // After a crash, only the job knows what kind of node has yet to report.
        let was_shared = !self.cluster().is_reachable(node) && job.record.run.release.is_some();
        if !self.cluster().is_shared(node) && !was_shared {
            return None;
        }
        let avoided = self.cluster().closed_nodes().chain(job.avoided_nodes(allocation.task));
        let backoff = job.record.run.start_backoff.as_ref();
        Some(Box::new(Placing {
            reserved: allocation.spot.without_devices(),
            awaits_gang: attempt.awaits_gang.as_ref().map(|wait| wait.first),
            // A cordon does not take back the room of a hold.
            avoid: avoided.filter(|node| **node != allocation.spot.node).cloned().collect(),
            was_turned_down: backoff
                .is_some_and(|backoff| backoff.obstacle.kind == ObstacleKind::NotPlaced),
            is_backfill: self.scheduler.keeps_room(),
        }))
    }

    /// The start that a replica of the task would get, if there were room for it.
    pub(crate) fn supposed_start(&self, job: &Job, task: TaskIx, room: &Amounts) -> Start {
        let (cpu, memory) = job.stated_size(task, room);
        Start {
            attempt: AttemptId::default(),
            allocation: AllocationId(0),
            node: Name::default(),
            incarnation: Incarnation::default(),
            job: job.record.id,
            plan: Arc::clone(&job.plan),
            task,
            index: 0,
            replicas: job.task_record(task).replicas,
            number: 1,
            restarts: 0,
            slot: 0,
            devices: Vec::new(),
            cpu,
            memory,
            is_limited_to_memory: false,
            node_cpu: cpu,
            has_started: false,
            verdict: None,
            spent: Default::default(),
            timeout: None,
            placing: Some(Box::new(Placing { reserved: room.clone(), ..Placing::default() })),
        }
    }

    /// The wait of a new allocation's attempt. One that joins a gang which runs has none.
    pub(super) fn wait_for_gang(&self, new: &Allocation) -> Option<GangWait> {
        if !self.cluster().is_shared(&new.spot.node) {
            return None;
        }
        let job = &self.jobs[&new.job];
        let gang = job.plan.lowered(new.task).gang?;
        let mut others = self.allocations_of(job);
        let first = match others.find(|other| job.plan.lowered(other.task).gang == Some(gang)) {
            Some(member) => member.gang_wait()?.first,
            None => new.id,
        };
        Some(GangWait { first, is_bound: false })
    }

    /// Whether the job runs nothing, because its gang is still being bound.
    pub(crate) fn is_forming(&self, job: &Job) -> bool {
        job.record.run.counts.running == 0
            && self.allocations_of(job).any(|allocation| allocation.gang_wait().is_some())
    }

    pub(super) fn bound(&mut self, attempt: AttemptId, node: Name, incarnation: Incarnation) {
        let Some(&id) = self.attempts.get(&attempt) else { return };
        let allocation = &*self.allocations[&id];
        if allocation.gang_wait().is_some_and(|wait| !wait.is_bound) {
            self.unsettled.insert(allocation.job);
            self.change_allocation(id, |allocation| {
                if let Some(wait) = &mut allocation.attempt_mut(attempt).awaits_gang {
                    wait.is_bound = true;
                }
            });
        }
        let spot = &self.allocations[&id].spot;
        if spot.node == node {
            return;
        }
        let proposed = spot.node.clone();
        self.relocate(id, node.clone(), spot.without_devices());
        self.move_worker_spot(id, &proposed);
        self.change_allocation(id, |allocation| allocation.incarnation = incarnation);
        // The attempt may have been on its way there when the drain was ordered.
        if self.cluster().is_draining(&node) && self.cluster().has_lost(&node, &Amounts::default())
        {
            self.empty_node(&node);
        }
        self.revisit_holds();
    }

    /// Has a hold follow a worker that was bound elsewhere, or its old room would stay idle.
    fn move_worker_spot(&mut self, id: AllocationId, proposed: &Name) {
        let allocation = &*self.allocations[&id];
        let Some(job) = self.job(allocation.job) else { return };
        let Some(hold) = job.hold.as_deref() else { return };
        if allocation.helper_spot.is_some() {
            return;
        }
        let mut moved = hold.clone();
        let shape = job.plan.shape(allocation.task);
        for worker in &mut moved.workers {
            let mut spots = worker.iter_mut().filter(|(task, _)| job.plan.shape(*task) == shape);
            if let Some((_, spot)) = spots.find(|(_, spot)| spot.node == *proposed) {
                *spot = allocation.spot.clone();
            }
        }
        // Helpers that have strayed still have their spots there. A hold that its node cannot have
        // would be given up, and all its work stopped.
        let node = &allocation.spot.node;
        if moved != *hold && !self.cluster().has_lost(node, job.room_of_hold(&moved).on(node)) {
            self.set_hold(allocation.job, Some(moved));
        }
    }

    /// Gives an allocation other room. The node may be overbooked by that, until what else was
    /// proposed for it has been bound elsewhere or turned down.
    pub(crate) fn relocate(&mut self, id: AllocationId, node: Name, amounts: Amounts) {
        self.scheduler.release(id, self.now);
        let spot = self.cluster().spot_on(node, amounts);
        self.allocations.get_mut(&id).expect("an occupied allocation").spot = spot;
        let allocation = &*self.allocations[&id];
        self.scheduler.occupy(id, self.lease_for(allocation), self.now);
        if self.jobs.contains_key(&allocation.job) {
            self.unsettled.insert(allocation.job);
        }
        // An empty change saves the allocation, and times it by its new node.
        self.change_allocation(id, |_| {});
    }

    /// Sends the allocation's orders again, after a change to their terms.
    pub(crate) fn order_again(&mut self, id: AllocationId) {
        let allocation = &*self.allocations[&id];
        // An order describes its node. One that has yet to report after a crash gets them all then.
        if !self.cluster().is_shared(&allocation.spot.node) {
            return;
        }
        let orders: Vec<_> = allocation.live().map(|one| self.order(allocation, one)).collect();
        self.output.effects.extend(orders);
    }

    /// Lets a gang of the job go whose minimum is bound, or gives back all the room of one that has
    /// lost a member that it needs. Returns whether it did either.
    pub(super) fn review_gangs(&mut self, id: JobId) -> bool {
        let job = &self.jobs[&id];
        let run = &job.record.run;
        let are_all_running = run.counts.running as usize == job.allocations.len();
        if run.release.is_none() || !job.plan.has_gangs() || are_all_running {
            return false;
        }
        let mut waiters = BTreeMap::<TaskIx, Waiters>::new();
        let mut gangs = BTreeMap::<AllocationId, Vec<AllocationId>>::new();
        for allocation in self.allocations_of(job) {
            let Some(wait) = allocation.gang_wait() else { continue };
            let of_task = waiters.entry(allocation.task).or_default();
            of_task.all += 1;
            of_task.bound += u32::from(wait.is_bound);
            gangs.entry(wait.first).or_default().push(allocation.id);
        }
        let of = |task: &TaskIx| waiters.get(task).copied().unwrap_or_default();
        for allocations in gangs.into_values() {
            // A task that has been ruled out is in no quorum, so it would pass for complete.
            let is_ruled_out =
                |id: &AllocationId| job.tasks[self.allocations[id].task.at()].is_closed();
            let ruled_out: Vec<_> = allocations.iter().copied().filter(is_ruled_out).collect();
            if !ruled_out.is_empty() {
                self.give_back(&ruled_out);
                return true;
            }
            let members = job.plan.gang(self.allocations[&allocations[0]].task);
            let quorums = job.quorums(members.unwrap_or_default());
            if quorums.iter().all(|(task, needed)| of(task).bound >= *needed) {
                self.let_go(id, &allocations);
                return true;
            }
            if quorums.iter().any(|(task, needed)| of(task).all < *needed) {
                self.give_back(&allocations);
                return true;
            }
        }
        false
    }

    fn give_back(&mut self, allocations: &[AllocationId]) {
        for &id in allocations {
            self.stop_in_allocation(id, StopCause::Displaced, None, |_, _| true);
        }
    }

    fn let_go(&mut self, job: JobId, allocations: &[AllocationId]) {
        self.job_mut(job).record.run.is_requeued = false;
        for &id in allocations {
            self.change_allocation(id, |allocation| allocation.attempts[0].awaits_gang = None);
            self.order_again(id);
        }
    }
}
