//! Making a job that was written for containers fit to run as plain processes.

use indexmap::IndexMap;

use crate::{Bytes, JobSpec, MemoryLimit, Problem};

impl JobSpec {
    /// Whether it needs a container runtime, where attempts are processes.
    pub fn needs_containers(&self) -> bool {
        !self.on_host && self.tasks.values().any(|task| task.has_image())
    }

    /// If the job is `on_host`, gives each task that `hosts_for` another to that one. Returns
    /// what still cannot run there. The job must be valid.
    pub fn settle_on_host(&mut self) -> Vec<Problem> {
        if !self.on_host {
            return Vec::new();
        }
        let hosts: IndexMap<_, _> =
            self.tasks.extract_if(.., |_, task| task.hosts_for.is_some()).collect();
        for host in hosts.values() {
            let Some(task) = host.hosts_for.as_ref().and_then(|it| self.tasks.get_mut(it)) else {
                continue;
            };
            let limits = task.memory_limit().zip(host.memory_limit());
            let limit = limits.map(|(own, each)| {
                Bytes(own.0.saturating_add(each.0.saturating_mul(host.replica_count())))
            });
            task.memory_limit = Some(MemoryLimit(limit.map(|it| it.min(Bytes::MAX))));
            task.resources = task.resources.clone().plus(&host.resources, host.replica_count());
        }
        for task in self.tasks.values_mut() {
            task.after.retain(|name, _| !hosts.contains_key(name));
            task.after_any.retain(|name, _| !hosts.contains_key(name));
        }
        let restarts = self.all_policies().any(|policy| policy.action.restarts());
        self.max_restarts = self.max_restarts.filter(|_| restarts);
        let mut problems = Vec::new();
        for (name, task) in self.tasks.iter().filter(|(_, task)| task.has_image()) {
            let mut processes = task.init_steps().into_iter().chain(task.main_processes());
            problems.extend(processes.find(|it| it.run.is_empty()).map(|process| {
                Problem::new(
                    ["tasks", name.as_str()],
                    format!(
                        "its command is inside the image {}, so it cannot run on the host; \
                     give it one",
                        process.image.unwrap_or_default()
                    ),
                )
            }));
        }
        problems
    }
}
