//! The items that a job's tasks find, and the replicas that others get for them.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{BadValue, ItemList, TaskIx, WrittenItems};

use super::{Job, following::Following};
use crate::{Empty, PendingReplicas};

/// What a job keeps for its tasks that have `each: {from}`.
#[derive(Debug, Default)]
pub(crate) struct FanOut {
    /// The items of each source that has replicas yet to succeed. Those of the rest are in the plan.
    pub written: BTreeMap<TaskIx, WrittenItems>,
    /// Tasks that have no items, and whose turn may have come.
    pub empty_and_due: Vec<TaskIx>,
}

impl Empty for FanOut {
    const EMPTY: &'static Self = &Self { written: BTreeMap::new(), empty_and_due: Vec::new() };
}

impl Job {
    /// Checks that the items of one more of the source's replicas are within the limits.
    pub(crate) fn check_room_for(&self, source: TaskIx, items: &ItemList) -> Result<(), BadValue> {
        let none = WrittenItems::default();
        let written = self.fan_out.written.get(&source).unwrap_or(&none);
        written.check_room(items, self.plan.max_found_items as usize)
    }

    /// Takes the items of a replica that has succeeded. After the source's last, the job has another
    /// plan. Returns the tasks that have got their replicas so.
    pub(crate) fn add_items(&mut self, source: TaskIx, index: u32, items: ItemList) -> Vec<TaskIx> {
        let written = self.fan_out.written.entry(source).or_default();
        written.add(index, items);
        if written.replicas() < self.plan.replicas(source) {
            return Vec::new();
        }
        let plan = Arc::new(self.plan.with_items(&mut self.fan_out.written));
        let old = std::mem::replace(&mut self.plan, Arc::clone(&plan));
        let has_got_items = |task: &TaskIx| old.awaits_items(*task) && !plan.awaits_items(*task);
        let tasks: Vec<_> = plan.tasks().filter(has_got_items).collect();
        for &task in &tasks {
            let replicas = plan.replicas(task);
            self.task_record_mut(task).replicas = replicas;
            let state = self.task_mut(task);
            state.pending = PendingReplicas::all(replicas);
            state.has_no_items = plan.has_no_items(task);
            state.following = Following::new(&plan, task, Vec::new());
        }
        tasks
    }
}
