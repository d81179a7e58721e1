//! Memory that a task does not state: its queue's default, and what it grows to when it runs out.
//!
//! A replica grows on its own, so that one large item does not make a whole sweep large. Room for a
//! gang or a hold is found for all replicas at once, so there the task grows as one.

use ganger_spec::{Bytes, JobId, Milli, Name, QueueSpec, TaskIx};

use super::sizing::amounts_by_shape;
use crate::{
    Allocation, Amounts, Core, Dimension, Job,
    scheduler::{Cluster, Request},
};

impl Job {
    fn grows_as_one(&self, task: TaskIx) -> bool {
        self.plan.gang(task).is_some() || !self.plan.stages().is_empty()
    }

    pub(super) fn stated_memory(&self, task: TaskIx) -> Bytes {
        Bytes(self.plan.demands()[self.plan.shape(task).0].amounts.get(&Dimension::Memory))
    }

    /// The memory of the task's next replica, if that has grown beyond what the task states.
    pub(super) fn grown_memory(&self, task: TaskIx) -> Option<Bytes> {
        let mut grown = *self.record.run.granted.memory.get(&task)?;
        if !self.grows_as_one(task) {
            let state = &self.tasks[task.at()];
            grown = grown.min(state.parked[&state.due.first()?].tries.memory?);
        }
        (grown > self.stated_memory(task)).then_some(grown)
    }

    /// What the task's next replica needs beyond a replica that has not grown.
    fn growth(&self, task: TaskIx) -> u64 {
        self.grown_memory(task).map_or(0, |grown| grown.0 - self.stated_memory(task).0)
    }

    /// Adds the growth of the tasks that grow as one. What an orchestrator adds stays on top.
    pub(super) fn add_growth_of_tasks(&self, by_shape: &mut [Amounts]) {
        for &task in self.record.run.granted.memory.keys().filter(|task| self.grows_as_one(**task))
        {
            add_memory(&mut by_shape[self.plan.shape(task).0], self.growth(task));
        }
    }

    /// Adds the growth of the task's next replica, unless its shape has that already.
    pub(super) fn add_growth_of_replica(&self, task: TaskIx, amounts: &mut Amounts) {
        if !self.grows_as_one(task) {
            add_memory(amounts, self.growth(task));
        }
    }

    /// The least that would have to fit, were a replica of the task to have this memory.
    fn requests_with(&self, queue: &QueueSpec, task: TaskIx, memory: Bytes) -> Vec<Request> {
        let mut by_shape = amounts_by_shape(self, queue, |_| 0);
        let amounts = &mut by_shape[self.plan.shape(task).0];
        let included = if self.grows_as_one(task) { self.growth(task) } else { 0 };
        let overhead =
            amounts.get(&Dimension::Memory).saturating_sub(self.stated_memory(task).0 + included);
        amounts.set(&Dimension::Memory, memory.0 + overhead);
        let has_task = |first: TaskIx| {
            first == task
                || self.plan.is_helper(first)
                || self.plan.gang(first).is_some_and(|members| members.contains(&task))
        };
        self.needs(&by_shape)
            .filter(|(first, _)| has_task(*first))
            .map(|(_, request)| request)
            .collect()
    }
}

fn add_memory(amounts: &mut Amounts, bytes: u64) {
    amounts.set(&Dimension::Memory, amounts.get(&Dimension::Memory) + bytes);
}

/// The most memory that `fits`, from `least` up to `wanted`, and in whole mebibytes in between. If
/// not even the least fits, the nodes say nothing, as before they have reported: it is then `wanted`.
fn most_that_fits(least: Bytes, wanted: Bytes, fits: impl Fn(Bytes) -> bool) -> Bytes {
    if fits(wanted) || !fits(least) {
        return wanted;
    }
    let mut low = least.0 / Bytes::MIB.0;
    let mut high = wanted.0.div_ceil(Bytes::MIB.0);
    while low + 1 < high {
        let middle = low.midpoint(high);
        if fits(Bytes(middle * Bytes::MIB.0)) {
            low = middle;
        } else {
            high = middle;
        }
    }
    least.max(Bytes(low * Bytes::MIB.0))
}

impl Core {
    /// The `default_memory` of the queue, or else of its nearest ancestor that has one.
    pub(crate) fn default_memory(&self, queue: &Name, new_queues: &[QueueSpec]) -> Option<Bytes> {
        self.lineage(queue, new_queues).find_map(|queue| queue.default_memory)
    }

    /// The memory, and so the limit, that the allocation's next attempt has in place of its task's.
    pub(crate) fn granted_memory(&self, allocation: &Allocation) -> Option<Bytes> {
        let job = &self.jobs[&allocation.job];
        let task = allocation.task;
        let takes_default = job.plan.demands()[job.plan.shape(task).0].has_default_memory
            && job.plan.lowered(task).has_default_memory_limit
            && job.record.run.granted.default_memory.is_some();
        if takes_default {
            let (_, memory) = job.stated_size(task, &allocation.spot.amounts);
            (memory.0 > 0).then_some(memory)
        } else {
            job.grown_memory(task)
        }
    }

    /// The memory for a replica that has run out of what it was `granted`, or else of its task's.
    /// `None` if it cannot have more.
    pub(crate) fn more_memory(
        &self,
        id: JobId,
        task: TaskIx,
        granted: Option<Bytes>,
    ) -> Option<Bytes> {
        let job = &self.jobs[&id];
        let factor = job.plan.lowered(task).memory_growth?;
        let had = granted.unwrap_or_default().max(job.stated_memory(task));
        let wanted = had.0.saturating_mul(factor.0) / Milli::ONE.0;
        let wanted = Bytes(wanted.next_multiple_of(Bytes::MIB.0)).min(Bytes::MAX);
        // An orchestrator keeps pods of its own on every node, so there only what is left counts.
        let has_room = if self.cluster().has_shared_nodes() {
            Cluster::could_attain
        } else {
            Cluster::could_fit
        };
        let more =
            most_that_fits(had, wanted, |memory| self.could_have(job, task, memory, has_room));
        (more > had).then_some(more)
    }

    fn could_have(
        &self,
        job: &Job,
        task: TaskIx,
        memory: Bytes,
        has_room: fn(&Cluster, &Request) -> bool,
    ) -> bool {
        let name = &job.record.queue;
        let queue = self.queue_spec(name).expect("a live job's queue exists");
        let ceilings = |queue: &QueueSpec| [queue.ceiling.memory, queue.ceiling_per_user.memory];
        let ceiling = self.lineage(name, &[]).flat_map(ceilings).flatten().min();
        let requests = job.requests_with(queue, task, memory);
        requests.iter().all(|request| {
            has_room(self.cluster(), request)
                && ceiling.is_none_or(|most| request.total.get(&Dimension::Memory) <= most.0)
        })
    }

    /// Lets the task's replicas have the memory that one of them has grown to.
    pub(crate) fn grow_task(&mut self, id: JobId, task: TaskIx, memory: Bytes) {
        let most = self.job_mut(id).record.run.granted.memory.entry(task).or_default();
        if memory <= *most {
            return;
        }
        *most = memory;
        self.size_up(id);
        // The hold has only spots of the old size.
        if self.jobs[&id].hold.is_some() {
            self.displace(id);
        }
    }

    /// Whether the helpers of a job that has outgrown its hold are still on their way out. The replica
    /// that has grown is ready at once, and must not start without them.
    pub(super) fn awaits_larger_hold(&self, job: &Job) -> bool {
        !job.record.run.granted.memory.is_empty()
            && job.hold.is_none()
            && self.allocations_of(job).any(|allocation| allocation.helper_spot.is_some())
    }

    /// Takes back growth that the nodes or the ceilings no longer have room for, or it would wait for
    /// ever.
    pub(super) fn trim_growth(&mut self, id: JobId) {
        for (task, grown) in self.jobs[&id].record.run.granted.memory.clone() {
            let job = &self.jobs[&id];
            let fits = |memory| self.could_have(job, task, memory, Cluster::could_fit);
            let most = most_that_fits(job.stated_memory(task), grown, fits);
            if most < grown {
                self.job_mut(id).record.run.granted.memory.insert(task, most);
            }
        }
    }
}
