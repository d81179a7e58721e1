//! Counts what replicas really request, once an orchestrator has added its defaults.
//!
//! The real size is known only when the orchestrator has been shown a replica. That replica waits
//! until its allocation has grown, or goes back to the queue. The job asks for the real size from
//! then on, so this happens once for each of its shapes.

use ganger_spec::{JobId, TaskIx};

use crate::{
    Allocation, Amounts, AttemptId, Core, Dimension, Job, RealSize, StopCause,
    records::LearnedSize, units::named_amounts,
};

impl Job {
    pub(crate) fn learned_size(&self, task: TaskIx) -> Option<&LearnedSize> {
        let mut sizes = self.record.run.learned_sizes.iter();
        sizes.find(|size| self.plan.shape(size.task) == self.plan.shape(task))
    }

    /// What one replica's real size says of all of its task's. Its growth is its own, and a replica
    /// from before an update says nothing.
    fn size_to_learn(&self, task: TaskIx, mut size: RealSize) -> Option<RealSize> {
        let demand = &self.plan.demands()[self.plan.shape(task).0];
        if self.plan.lowered(task).memory_growth.is_some() {
            let growth = size.memory.0.saturating_sub(self.stated_memory(task).0);
            size.memory.0 -= growth;
            if let Some(requested) = &mut size.requests.memory {
                requested.0 = requested.0.saturating_sub(growth);
            }
        }
        let has_its_cpu =
            demand.default_cpu.is_some() || size.cpu.0 == demand.amounts.get(&Dimension::Cpu);
        let has_its_memory = demand.has_default_memory || size.memory == self.stated_memory(task);
        (has_its_cpu && has_its_memory).then_some(size)
    }
}

impl Core {
    pub(crate) fn sized(
        &mut self,
        id: JobId,
        task: TaskIx,
        attempt: Option<AttemptId>,
        size: RealSize,
    ) {
        if self.job(id).is_none_or(|job| job.record.run.ended.is_some()) {
            return;
        }
        let amounts: Amounts = named_amounts(&size.requests).collect();
        if let Some(size) = self.jobs[&id].size_to_learn(task, size) {
            self.learn_size(id, task, &named_amounts(&size.requests).collect(), size);
        }
        if let Some(attempt) = attempt {
            self.correct_size(attempt, amounts);
        }
    }

    /// What is learned only grows, so replicas that differ cannot send each other back for ever.
    fn learn_size(&mut self, id: JobId, task: TaskIx, amounts: &Amounts, size: RealSize) {
        let RealSize { cpu, memory, tolerate, .. } = size;
        let known = self.jobs[&id].learned_size(task);
        let mut learned = known.cloned().unwrap_or(LearnedSize {
            task,
            cpu,
            memory,
            amounts: Amounts::default(),
            tolerate: Vec::new(),
        });
        learned.amounts.raise_to(amounts);
        learned.tolerate.extend(tolerate);
        learned.tolerate.sort();
        learned.tolerate.dedup();
        if known == Some(&learned) {
            return;
        }
        let Job { record, plan, .. } = self.job_mut(id);
        let sizes = &mut record.run.learned_sizes;
        sizes.retain(|size| plan.shape(size.task) != plan.shape(task));
        sizes.push(learned);
        self.size_up(id);
    }

    fn correct_size(&mut self, id: AttemptId, amounts: Amounts) {
        // The queues must be charged with all earlier growth.
        self.settle();
        let Some((allocation, attempt)) = self.live_attempt(id) else { return };
        let reserved = allocation.spot.without_devices();
        if attempt.recall.is_some() || reserved == amounts {
            return;
        }
        let Allocation { id: allocation_id, job, .. } = *allocation;
        let mut more = amounts.clone();
        more.subtract(&reserved);
        if more.is_empty() || self.scheduler.may_grow(allocation_id, &more) {
            self.relocate(allocation_id, allocation.spot.node.clone(), amounts);
            self.order_again(allocation_id);
        } else if self.jobs[&job].hold.is_some() {
            // The hold has only spots of the old size.
            self.displace(job);
        } else {
            self.stop_in_allocation(allocation_id, StopCause::Displaced, None, |_, _| true);
        }
    }
}
