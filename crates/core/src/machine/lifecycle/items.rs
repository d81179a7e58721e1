//! Learning what a task has written to `$GANGER_ITEMS`.
//!
//! Such an attempt is not over when its engine reports a clean exit. The core asks for its items
//! first, and then stores them in the same commit as its success. Nothing is stored in between, so
//! after a crash the engine reports the end again, and the core asks again.

use ganger_spec::{ItemList, JobId};

use crate::{AttemptId, Change, Core, Effect, Ending, EventKind, Exit, ItemsRequest};

impl Core {
    /// Asks for the attempt's items, if its end has to wait for them. Returns whether it did.
    pub(super) fn ask_for_items(&mut self, id: AttemptId, ending: &Ending) -> bool {
        let Some((allocation, attempt)) = self.live_attempt(id) else { return false };
        let plan = &self.jobs[&allocation.job].plan;
        if !plan.is_source(allocation.task) || ending.exit != Exit::Code(0) || ending.stopped {
            return false;
        }
        let request = ItemsRequest {
            attempt: id,
            job: allocation.job,
            task: allocation.task,
            index: attempt.index,
            number: attempt.number(),
            run_as: plan.submission.run_as.clone(),
        };
        self.output.effects.push(Effect::ReadItems(Box::new(request)));
        self.awaiting_items.insert(id, ending.clone());
        true
    }

    /// Ends the attempt, which fails if its items cannot be used.
    pub(super) fn items_read(&mut self, id: AttemptId, items: Result<ItemList, String>) {
        let Some(ending) = self.awaiting_items.remove(&id) else { return };
        let Some((allocation, attempt)) = self.live_attempt(id) else {
            return self.gone(id, Some(ending));
        };
        let (job, task, index) = (allocation.job, allocation.task, attempt.index);
        let usable = items.and_then(|items| {
            self.jobs[&job].check_room_for(task, &items).map_err(|fault| fault.0)?;
            Ok(items)
        });
        let items = match usable {
            Ok(items) => items,
            Err(fault) => return self.ended(id, Ending { exit: Exit::BadItems(fault), ..ending }),
        };
        let succeeded_before = self.jobs[&job].task_record(task).succeeded;
        self.gone(id, Some(ending));
        // A clean exit is no success if the task was to become ready first, or is restarted.
        if self.jobs[&job].task_record(task).succeeded > succeeded_before {
            self.output.changes.push(Change::Items { job, task, index, items: items.clone() });
            for task in self.job_mut(job).add_items(task, index, items) {
                let job = &self.jobs[&job];
                let pending = job.tasks[task.at()].pending.clone();
                self.output.changes.push(Change::Pending(job.key(task), pending));
            }
        }
        self.settle();
    }

    /// Lets the tasks that have no items succeed, once they could have started. Those that wait for
    /// them therefore wait for all that they do. Returns whether any has.
    pub(super) fn pass_empty_tasks(&mut self, id: JobId) -> bool {
        if self.jobs[&id].fan_out.empty_and_due.is_empty() {
            return false;
        }
        let now = self.now;
        let mut has_passed = false;
        for task in std::mem::take(&mut self.job_mut(id).fan_out.empty_and_due) {
            let job = self.job_mut(id);
            if job.tasks[task.at()].has_work_left() && job.may_start(task) {
                let record = job.task_record_mut(task);
                (record.started, record.ended) = (Some(now), Some(now));
                self.emit(id, Some(task), EventKind::TaskStarted { replicas: 0 });
                has_passed = true;
            }
        }
        has_passed
    }
}
