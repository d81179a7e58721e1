//! Turning one number, such as `minAvailable`, into a minimum for each task.

use ganger_spec::{Gang, Name, Restart};

use super::Pod;

/// How many replicas of each task must start together, while a total is shared out among them.
pub struct Minimums {
    /// How many are yet to be given to a task.
    left: u32,
    of_task: Vec<u32>,
}

impl Minimums {
    pub fn new(total: u32, tasks: usize) -> Self {
        Self { left: total, of_task: vec![0; tasks] }
    }

    /// Raises each task's minimum in turn towards its `cap`, while any of the total is left.
    pub fn fill(&mut self, cap: impl Fn(usize) -> u32) {
        for (position, minimum) in self.of_task.iter_mut().enumerate() {
            let more = cap(position).saturating_sub(*minimum).min(self.left);
            *minimum += more;
            self.left -= more;
        }
    }

    /// The tasks that wait for no other are one gang, and each of the rest is its own: a gang
    /// across a dependency could never start. A gang of one would have no effect.
    pub fn apply(&self, pods: &mut [Pod]) {
        let tasks = || pods.iter().zip(&self.of_task);
        let first: u32 = tasks().filter(|(pod, _)| !pod.waits()).map(|(_, least)| least).sum();
        for (pod, &least) in pods.iter_mut().zip(&self.of_task) {
            let size = if pod.waits() { least } else { first };
            let gang = Gang {
                name: (!pod.waits()).then(|| Name::resembling("job")),
                min: (least < pod.replicas).then_some(least),
                restart: Restart::Member,
                tolerant: true,
            };
            pod.task.gang = (least > 0 && size > 1).then_some(gang);
        }
    }
}
