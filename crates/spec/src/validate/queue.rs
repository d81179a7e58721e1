//! The rules for a queue.

use crate::{Problem, QueueSpec};

impl QueueSpec {
    /// What is wrong with the queue whatever the other queues are. The rest takes a server to find.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.parent.as_ref() == Some(&self.name) {
            problems.push(Problem::new(["parent"], "a queue cannot be its own parent"));
        }
        for (name, guaranteed) in self.guarantee.amounts() {
            if self.ceiling.amounts().any(|(limited, most)| limited == name && most < guaranteed) {
                problems.push(Problem::new(["guarantee", name], "is more than the `ceiling`"));
            }
        }
        for (name, _) in self.per_gpu.amounts() {
            if !matches!(name, "cpu" | "memory") {
                let message = "only `cpu` and `memory` have defaults for each GPU";
                problems.push(Problem::new(["per_gpu", name], message));
            }
        }
        problems
    }
}
