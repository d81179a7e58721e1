//! Making a job that was written for containers fit to run as plain processes.

use indexmap::IndexMap;

use crate::{Bytes, JobSpec, MemoryLimit, Problem, TaskSpec};

impl JobSpec {
    /// Adapts a job that is `on_host`, and returns what still cannot run there. The job must be
    /// valid.
    pub fn adapt_to_host(&mut self) -> Vec<Problem> {
        if !self.on_host {
            return Vec::new();
        }
        self.merge_hosting_tasks();
        self.commands_inside_images()
    }

    /// Removes each task that `hosts_for` another, and gives its resources to that one.
    fn merge_hosting_tasks(&mut self) {
        let hosts: IndexMap<_, _> =
            self.tasks.extract_if(.., |_, task| task.hosts_for.is_some()).collect();
        for host in hosts.values() {
            if let Some(name) = &host.hosts_for
                && let Some(task) = self.tasks.get_mut(name)
            {
                task.memory_limit = Some(MemoryLimit(joint_memory_limit(task, host)));
                task.resources = task.resources.clone().plus(&host.resources, host.replica_count());
            }
        }
        for task in self.tasks.values_mut() {
            task.after.retain(|name, _| !hosts.contains_key(name));
            task.after_any.retain(|name, _| !hosts.contains_key(name));
        }
        if !self.has_restart_policy() {
            self.max_restarts = None;
        }
    }

    fn commands_inside_images(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (name, task) in self.tasks.iter().filter(|(_, task)| task.has_image()) {
            let mut processes = task.init_steps().into_iter().chain(task.main_processes());
            if let Some(process) = processes.find(|process| process.run.is_empty()) {
                let image = process.image.unwrap_or_default();
                let message = format!(
                    "its command is inside the image {image}, so it cannot run on the host; give \
                     it one"
                );
                problems.push(Problem::new(["tasks", name.as_str()], message));
            }
        }
        problems
    }
}

/// The limit for a task together with all replicas of its host, if both have one.
fn joint_memory_limit(task: &TaskSpec, host: &TaskSpec) -> Option<Bytes> {
    let hosted = host.memory_limit()?.0.saturating_mul(host.replica_count());
    Some(Bytes(task.memory_limit()?.0.saturating_add(hosted)).min(Bytes::MAX))
}
