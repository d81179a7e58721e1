//! Making a job that was written for containers fit to run as plain processes.

use crate::{Bytes, JobSpec, MemoryLimit, Milli, Path, Problem, Resources};

impl Resources {
    /// These with `times` of `other` added. Shares of GPUs add up to whole devices.
    pub fn plus(mut self, other: &Self, times: u64) -> Self {
        let add = |own: Option<u64>, other: u64| {
            own.unwrap_or(0).saturating_add(other.saturating_mul(times))
        };
        let milli = |own: Option<Milli>, other: Milli| {
            Milli(add(own.map(|it| it.0), other.0)).min(Milli::MAX)
        };
        self.cpu = other.cpu.map(|cpu| milli(self.cpu, cpu)).or(self.cpu);
        let memory = other.memory.map(|more| Bytes(add(self.memory.map(|it| it.0), more.0)));
        self.memory = memory.map(|sum| sum.min(Bytes::MAX)).or(self.memory);
        let whole = |gpu: Milli| Milli::whole(gpu.0.div_ceil(Milli::ONE.0));
        let gpu = other.gpu.map(|gpu| milli(self.gpu, gpu)).or(self.gpu);
        self.gpu = gpu.map(|gpu| if gpu > Milli::ONE { whole(gpu) } else { gpu });
        for (name, amount) in &other.named {
            self.named.insert(name.clone(), milli(self.named.get(name).copied(), *amount));
        }
        self
    }
}

impl JobSpec {
    /// If the job is `on_host`, gives each task that `hosts_for` another to that one. Returns
    /// what still cannot run there. The job must be valid.
    pub fn settle_on_host(&mut self) -> Vec<Problem> {
        if !self.on_host {
            return Vec::new();
        }
        let hosts: Vec<_> = self.tasks.extract_if(.., |_, task| task.hosts_for.is_some()).collect();
        for (name, host) in hosts {
            let Some(task) = host.hosts_for.as_ref().and_then(|it| self.tasks.get_mut(it)) else {
                continue;
            };
            let limits = task.memory_limit().zip(host.memory_limit());
            let limit = limits.map(|(own, each)| {
                Bytes(own.0.saturating_add(each.0.saturating_mul(host.replica_count())))
            });
            task.memory_limit = Some(MemoryLimit(limit.map(|it| it.min(Bytes::MAX))));
            task.resources = task.resources.clone().plus(&host.resources, host.replica_count());
            for task in self.tasks.values_mut() {
                task.after.remove(&name);
                task.after_any.remove(&name);
            }
        }
        let restarts = self.all_policies().any(|policy| policy.action.restarts());
        self.max_restarts = self.max_restarts.filter(|_| restarts);
        let mut problems = Vec::new();
        for (name, task) in self.tasks.iter().filter(|(_, task)| task.has_image()) {
            let mut processes = task.init_steps().into_iter().chain(task.main_processes());
            problems.extend(processes.find(|it| it.run.is_empty()).map(|process| Problem {
                path: Path(vec!["tasks".into(), name.to_string()]),
                message: format!(
                    "its command is inside the image {}, so it cannot run on the host; \
                     give it one",
                    process.image.unwrap_or_default()
                ),
            }));
        }
        problems
    }
}
