//! Changes to a job that has been submitted, and that may have run.

use super::frameworks::TORCHRUN_RANKS;
use crate::{Env, Item, JobSpec, MemoryLimit, Milli, Name, Problem, Resources, TaskSpec};

impl TaskSpec {
    /// Replaces the amounts that `given` names, and what was derived from them.
    pub fn override_resources(&mut self, given: &Resources) {
        let ranks = |gpus: Option<Milli>| (gpus.unwrap_or_default().0 / Milli::ONE.0).max(1);
        let own = &mut self.resources;
        if given.gpu.is_some()
            && let Some(count) = self.env.get_mut(TORCHRUN_RANKS)
            && count.parse() == Ok(ranks(own.gpu))
        {
            *count = ranks(given.gpu).to_string();
        }
        own.cpu = given.cpu.or(own.cpu);
        own.memory = given.memory.or(own.memory);
        own.gpu = given.gpu.or(own.gpu);
        own.named.extend(given.named.clone());
        // More memory would be of no use under the old limit.
        self.memory_limit.take_if(|MemoryLimit(limit)| limit.is_some() && *limit < given.memory);
    }
}

impl JobSpec {
    /// Fails if one of the variables tells replicas apart, which would all be alike with it set.
    pub fn check_no_parameter_among(&self, given: &Env) -> Result<(), Problem> {
        for (task, spec) in &self.tasks {
            let in_items = spec.listed_items().iter().filter_map(|item| {
                if let Item::Variables(variables) = item { Some(variables.keys()) } else { None }
            });
            let mut parameters = spec.matrix.keys().chain(in_items.flatten());
            if let Some(name) = parameters.find(|name| given.contains_key(*name)) {
                let message =
                    format!("tells the replicas of {task} apart; change its values with --file");
                return Err(Problem::new(["env", name], message));
            }
        }
        Ok(())
    }

    /// Has an edited file keep the identity of the job that it replaces, and the settings that are
    /// often given beside a file and not in it.
    pub fn inherit_from(&mut self, old: &Self) -> Result<(), Problem> {
        let fixed = "cannot change in a retry; submit the file as a new job";
        if self.schedule.is_some() {
            return Err(Problem::at("schedule", fixed));
        }
        if !self.after.is_empty() && self.after != old.after {
            return Err(Problem::at("after", fixed));
        }
        if !self.after_any.is_empty() && self.after_any != old.after_any {
            return Err(Problem::at("after_any", fixed));
        }
        if self.capture_env.is_some_and(|captures| captures != old.captures_env()) {
            return Err(Problem::at("capture_env", fixed));
        }
        self.name = old.name.clone();
        self.after = old.after.clone();
        self.after_any = old.after_any.clone();
        self.capture_env = old.capture_env;
        self.on_host |= old.on_host;
        self.queue = self.queue.take().or(old.queue.clone());
        self.priority = self.priority.or(old.priority);
        self.ttl = self.ttl.or(old.ttl);
        self.concurrency = self.concurrency.take().or(old.concurrency.clone());
        for (name, value) in &old.labels {
            self.labels.entry(name.clone()).or_insert_with(|| value.clone());
        }
        Ok(())
    }

    /// Puts the tasks that `old` has where it has them, since a job's history knows tasks by their
    /// positions. New tasks follow.
    pub fn align_tasks_with(&mut self, old: &Self) -> Result<(), Problem> {
        let refuse = |name: &Name, why: &str| {
            Problem::new(["tasks", name.as_str()], format!("{why}; submit the file as a new job"))
        };
        for (name, before) in &old.tasks {
            let Some(task) = self.tasks.get(name) else {
                return Err(refuse(name, "is missing, and a retry cannot drop a task"));
            };
            if task.role() != before.role() || task.team.is_some() != before.team.is_some() {
                return Err(refuse(name, "a retry cannot change `sidecar`, `finally` or `team`"));
            }
        }
        let position = |name: &Name| old.tasks.get_index_of(name).unwrap_or(usize::MAX);
        self.tasks.sort_by_cached_key(|name, _| position(name));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn new_resources_carry_the_limit_and_the_ranks_along() {
        let task = |gpus: &str, memory: &str, limit: Option<&str>| -> TaskSpec {
            let resources = json!({"cpu": "3", "gpu": gpus, "memory": memory});
            let env = json!({TORCHRUN_RANKS: gpus});
            from_value(json!({"resources": resources, "env": env, "memory_limit": limit})).unwrap()
        };
        let given = from_value(json!({"gpu": "4", "memory": "8Gi"})).unwrap();
        for (before, after) in [("2Gi", None), ("9Gi", Some("9Gi")), ("none", Some("none"))] {
            let mut changed = task("2", "1Gi", Some(before));
            changed.override_resources(&given);
            assert_eq!(changed, task("4", "8Gi", after));
        }
    }
}
