//! The processes of an attempt, each with what it inherits from its task.

use crate::{Container, Process, TaskSpec};

impl TaskSpec {
    /// The init steps, with what they leave out filled in from the task.
    pub fn init_steps(&self) -> Vec<Process> {
        self.init.iter().map(|step| self.completed(step.clone())).collect()
    }

    /// The processes that run together after the init steps, with what they leave out filled in
    /// from the task. There is at least one, and the task's own is first.
    pub fn main_processes(&self) -> Vec<Process> {
        let mut all =
            Vec::with_capacity(usize::from(self.has_own_process()) + self.processes.len());
        if self.has_own_process() {
            let own =
                Process { run: self.run.clone(), args: self.args.clone(), ..Process::default() };
            all.push(self.completed(own));
        }
        all.extend(self.processes.iter().map(|process| self.completed(process.clone())));
        if all[0].ready.is_none() {
            all[0].ready = self.ready.clone();
        }
        all
    }

    /// Whether the task runs something itself, rather than only grouping its `processes`.
    pub(crate) fn has_own_process(&self) -> bool {
        self.processes.is_empty() || !self.run.is_empty() || !self.args.is_empty()
    }

    fn completed(&self, mut process: Process) -> Process {
        process.image = process.image.or_else(|| self.image.clone());
        process.workdir = process.workdir.or_else(|| self.workdir.clone());
        process.env = self.env.clone().into_iter().chain(process.env).collect();
        process.mounts.splice(..0, self.mounts.iter().cloned());
        if process.container == Container::default() {
            process.container = self.container.clone();
        }
        process
    }
}
