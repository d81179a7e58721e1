//! What a job's tasks reserve, where they run, and what they have made of it.

use std::collections::BTreeMap;

use ganger_api as api;
use ganger_core::{Amounts, Core, Job, Places, TaskState, TaskUsage};
use ganger_spec::TaskIx;

/// What one of a task's replicas reserves, and where its replicas are.
pub struct TaskRoom {
    pub each: Amounts,
    pub places: Places,
}

/// The rooms of a job's tasks, found in one pass over its allocations.
pub struct TaskRooms<'a> {
    job: &'a Job,
    running: BTreeMap<TaskIx, TaskRoom>,
}

impl<'a> TaskRooms<'a> {
    /// Only a live job has a `core`.
    pub fn of(job: &'a Job, core: Option<&Core>) -> Self {
        let mut running = BTreeMap::new();
        if let Some(core) = core {
            for allocation in core.allocations_of(job) {
                let first =
                    || TaskRoom { each: allocation.amounts().clone(), places: Places::default() };
                let room = running.entry(allocation.task).or_insert_with(first);
                room.places.add(core.place_of(allocation));
            }
        }
        Self { job, running }
    }

    /// The room that the task has, or else that it had, or else that it asks for.
    pub fn take(&mut self, task: TaskIx) -> TaskRoom {
        if let Some(room) = self.running.remove(&task) {
            return room;
        }
        let is_over = !matches!(self.job.task_state(task), TaskState::Pending | TaskState::Running);
        let past = self.job.task_record(task).usage.as_deref();
        TaskRoom {
            each: match past {
                Some(past) if is_over => past.reserved.clone(),
                _ => self.job.request_of(task),
            },
            places: past.map(|past| past.places.clone()).unwrap_or_default(),
        }
    }
}

/// `None` if no attempt was measured.
pub fn task_use(usage: &TaskUsage) -> Option<api::TaskUse> {
    let sampled = usage.gpu.filter(|gpu| gpu.samples > 0);
    (usage.seconds > 0.0).then(|| api::TaskUse {
        mean_cpu: usage.cpu_seconds / usage.seconds,
        peak_memory_bytes: usage.peak_memory.0,
        mean_gpu_percent: sampled.map(|gpu| gpu.percent_sum as f64 / gpu.samples as f64),
        peak_gpu_memory_bytes: usage.gpu.map(|gpu| gpu.peak_memory.0).filter(|bytes| *bytes > 0),
    })
}

/// Gives the running ones among the job's `replicas` their places, which only the core can name.
pub fn locate_replicas(core: &Core, job: &Job, replicas: &mut [api::Replica]) {
    let mut allocations = BTreeMap::new();
    for allocation in core.allocations_of(job) {
        if let Some(attempt) = allocation.live().next() {
            let task = job.plan().task_name(allocation.task);
            allocations.insert((task.clone(), attempt.index, attempt.number()), allocation);
        }
    }
    for replica in replicas {
        let name = (replica.task.clone(), replica.index, replica.attempts);
        if let Some(allocation) = allocations.get(&name) {
            let place = core.place_of(allocation);
            replica.latest.node = Some(place.node);
            replica.latest.gpus = place.gpus;
        }
    }
}
