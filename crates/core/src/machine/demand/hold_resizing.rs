//! How a hold follows a resize, so that no helper has to stop for it.
//!
//! The hold keeps the spots of the helpers that run. It gives up those that are too many as they
//! empty, and the job waits in its queue for those that it lacks.

use std::collections::BTreeSet;

use ganger_spec::{JobId, Name, TaskIx};

use crate::{
    Allocation, AllocationId, Core, Hold, Job, StopCause,
    plan::Sizing,
    scheduler::{Capacity, Request},
};

impl Hold {
    fn give_up_workers_on(&mut self, node: &Name) {
        self.workers.retain(|worker| worker.iter().all(|(_, spot)| spot.node != *node));
    }
}

impl Job {
    /// The part of the hold whose room is still kept from other jobs, without the spots in which
    /// helpers run. The rest may have been given out, so tasks that grow again cannot have it back.
    pub(crate) fn idle_part_of_hold(&self) -> Option<Hold> {
        let hold = self.hold.as_ref()?;
        let empty = &self.booking.spare.as_ref()?.empty_helper_spots;
        let mut workers = hold.workers.clone();
        for worker in &mut workers {
            worker.retain(|(task, _)| self.has_workers_left(*task));
        }
        let helpers = empty.iter().map(|position| hold.helpers[*position].clone()).collect();
        Some(Hold { helpers, workers, is_partial: hold.is_partial })
    }

    fn may_lack_spots(&self) -> bool {
        self.hold
            .as_ref()
            .is_some_and(|hold| hold.is_partial || self.plan.sizing == Sizing::Resized)
    }

    fn spots_of(&self, task: TaskIx) -> u32 {
        self.open_helper_spots().filter(|(_, (owner, _))| *owner == task).count() as u32
    }

    /// How many more spots the hold needs for each helper that could start.
    pub(super) fn helpers_without_spot(&self) -> Vec<(TaskIx, u32)> {
        if !self.may_lack_spots() {
            return Vec::new();
        }
        let mut lacking = Vec::new();
        for &(task, at_once) in &self.stages().next().unwrap_or_default() {
            let state = &self.tasks[task.at()];
            let count = at_once.min(state.unfinished()).saturating_sub(self.spots_of(task));
            if count > 0 && state.derived.runnable {
                lacking.push((task, count));
            }
        }
        lacking
    }

    /// The request for the spots that the hold lacks, with a task to name it by.
    pub(super) fn request_to_extend_hold(&self) -> Option<(TaskIx, Request)> {
        let lacking = self.helpers_without_spot();
        let &(first, _) = lacking.first()?;
        let mut portions = self.portions(&lacking, &self.booking.together);
        for (portion, (task, _)) in portions.iter_mut().zip(&lacking) {
            if portion.placement.depends_on_siblings() {
                let own = self.open_helper_spots().filter(|(_, (owner, _))| owner == task);
                portion.siblings = own.map(|(_, (_, spot))| spot.node.clone()).collect();
            }
        }
        Some((first, Request::new(portions, Vec::new(), Capacity::default())))
    }
}

impl Core {
    /// Makes the hold of a job that has just got a new plan, out of the `idle` part of its old one
    /// and the room in which its helpers run. A task may have become a helper, or ceased to be one.
    pub(crate) fn refit_hold(&mut self, id: JobId, idle: Option<Hold>) {
        let job = &self.jobs[&id];
        // Helpers that have outlived their hold are on their way out, and the next hold waits.
        if idle.is_none() && self.allocations_of(job).any(|each| each.helper_spot.is_some()) {
            return;
        }
        let had_hold = idle.is_some();
        let mut hold =
            idle.unwrap_or(Hold { helpers: Vec::new(), workers: Vec::new(), is_partial: true });
        hold.helpers.retain(|(task, _)| job.plan.is_helper(*task));
        for worker in &mut hold.workers {
            worker.retain(|(task, _)| !job.plan.is_helper(*task));
        }
        self.make_way_for_helpers(job, &mut hold);
        let crowded_out = self.crowded_out_helpers(job);
        let mut positions = Vec::new();
        for allocation in self.allocations_of(job) {
            let mut position = None;
            // A worker that is on its way out needs no spot, and its node may be unable to keep one.
            let is_leaving_worker = allocation.helper_spot.is_none() && allocation.is_leaving();
            let stays = !is_leaving_worker && !crowded_out.contains(&allocation.id);
            if job.plan.is_helper(allocation.task) && stays {
                position = Some(hold.helpers.len());
                hold.helpers.push((allocation.task, allocation.spot.clone()));
            }
            if position != allocation.helper_spot {
                positions.push((allocation.id, position));
            }
        }
        for (allocation, position) in positions {
            self.change_allocation(allocation, |allocation| allocation.helper_spot = position);
        }
        for allocation in crowded_out {
            self.stop_in_allocation(allocation, StopCause::Displaced, None, |_, _| true);
        }
        if !hold.helpers.is_empty() {
            self.set_hold(id, Some(hold));
        } else if had_hold {
            self.set_hold(id, None);
        }
    }

    /// The helpers that have not started, and whose proposed node an orchestrator has since filled
    /// with the job's other helpers. A hold with a spot for them would be given up as too large.
    fn crowded_out_helpers(&self, job: &Job) -> BTreeSet<AllocationId> {
        let helpers = self.allocations_of(job).filter(|each| job.plan.is_helper(each.task));
        let (started, proposed): (Vec<_>, Vec<_>) =
            helpers.partition(|each| each.live().any(|attempt| attempt.started.is_some()));
        let mut held: Capacity = started.into_iter().map(|each| &each.spot).collect();
        let mut crowded_out = BTreeSet::new();
        for Allocation { id, spot, .. } in proposed {
            let with_it = held.on(&spot.node).plus(&spot.amounts);
            if self.cluster().is_shared(&spot.node) && self.cluster().has_lost(&spot.node, &with_it)
            {
                crowded_out.insert(*id);
            } else {
                *held.on(&spot.node) = with_it;
            }
        }
        crowded_out
    }

    /// Gives up the `idle` room that overlaps with that of the helpers that run. One may have
    /// started as a worker, in the workers' room, or have been bound to another node than its spot's.
    fn make_way_for_helpers(&self, job: &Job, idle: &mut Hold) {
        let mut held = idle.room(|_| true, |_| true);
        for helper in self.allocations_of(job).filter(|each| job.plan.is_helper(each.task)) {
            let node = &helper.spot.node;
            held.on(node).add(&helper.spot.amounts);
            if self.cluster().has_lost(node, held.on(node)) {
                idle.helpers.retain(|(_, spot)| spot.node != *node);
                idle.give_up_workers_on(node);
            } else if helper.helper_spot.is_none() {
                idle.give_up_workers_on(node);
            }
        }
    }

    /// Gives up what a resized job holds in vain: the spots that no helper will take, and a hold
    /// that is too small while nothing runs in it.
    pub(super) fn trim_hold(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        if !job.may_lack_spots() {
            return;
        }
        if job.allocations.is_empty() && !job.helpers_without_spot().is_empty() {
            return self.set_hold(id, None);
        }
        while let Some(position) = self.surplus_spot(&self.jobs[&id]) {
            self.remove_helper_spot(id, position);
        }
    }

    fn surplus_spot(&self, job: &Job) -> Option<usize> {
        let mut helpers = job.plan.stages().iter().flatten();
        let task = *helpers.find(|task| job.spots_of(**task) > job.task_record(**task).replicas)?;
        let taken: BTreeSet<_> =
            self.allocations_of(job).filter_map(|each| each.helper_spot).collect();
        let own = job.open_helper_spots().filter(|(_, (owner, _))| *owner == task);
        own.map(|(position, _)| position).find(|position| !taken.contains(position))
    }

    /// Gives up the room in which a node has turned a start down: that helper's spot, or else the
    /// workers' room there.
    pub(crate) fn give_up_spot(&mut self, id: JobId, helper_spot: Option<usize>, node: &Name) {
        if let Some(position) = helper_spot {
            self.remove_helper_spot(id, position);
        } else if let Some(mut hold) = self.jobs[&id].hold.as_deref().cloned() {
            hold.give_up_workers_on(node);
            self.set_hold(id, Some(hold));
        }
    }

    /// The spot must be empty. The last one takes its position.
    fn remove_helper_spot(&mut self, id: JobId, position: usize) {
        let job = &self.jobs[&id];
        let Some(mut hold) = job.hold.as_deref().cloned() else { return };
        hold.helpers.swap_remove(position);
        let last = Some(hold.helpers.len());
        let moved = self.allocations_of(job).find(|each| each.helper_spot == last);
        if let Some(moved) = moved.map(|allocation| allocation.id) {
            self.change_allocation(moved, |allocation| allocation.helper_spot = Some(position));
        }
        self.set_hold(id, Some(hold));
    }
}
