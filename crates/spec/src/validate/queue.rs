//! The rules for a queue.

use crate::{Bytes, Problem, QueueSpec, Span};

impl QueueSpec {
    /// What is wrong with the queue whatever the other queues are. The rest takes a server to find.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.problems_of_job_limits();
        if self.parent.as_ref() == Some(&self.name) {
            problems.push(Problem::new(["parent"], "a queue cannot be its own parent"));
        }
        for (name, guaranteed) in self.guarantee.amounts() {
            if self.ceiling.amounts().any(|(limited, most)| limited == name && most < guaranteed) {
                problems.push(Problem::new(["guarantee", name], "is more than the `ceiling`"));
            }
        }
        if self.idle_gpu_timeout == Some(crate::Span::ZERO) {
            problems.push(Problem::new(["idle_gpu_timeout"], "must be more than zero"));
        }
        for (name, _) in self.per_gpu.amounts() {
            if !matches!(name, "cpu" | "memory") {
                let message = "only `cpu` and `memory` have defaults for each GPU";
                problems.push(Problem::new(["per_gpu", name], message));
            }
        }
        problems
    }

    /// What is wrong with the defaults and the limits that the queue has for its jobs.
    pub fn problems_of_job_limits(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut report = |field, message| problems.push(Problem::at(field, message));
        for (field, timeout) in
            [("default_timeout", self.default_timeout), ("max_timeout", self.max_timeout)]
        {
            if timeout == Some(Span::ZERO) {
                report(field, "must be more than zero");
            }
        }
        if self.max_timeout.is_some() && self.default_timeout > self.max_timeout {
            report("default_timeout", "is more than the `max_timeout`");
        }
        if self.default_memory.is_some_and(|memory| memory < Bytes::MIB) {
            report("default_memory", "is too little to run anything; add a unit, as in `512Mi`");
        }
        if let Some(allow) = &self.allow {
            if allow.users.is_empty() && allow.groups.is_empty() {
                report("allow", "names nobody; to take no jobs, set `closed`");
            }
            if allow.groups.iter().any(|group| group.is_empty() || group.starts_with('@')) {
                report("allow", "a group needs a name, which has no `@` under `groups`");
            }
        }
        problems
    }
}
