//! The rules for what waits for what, and for what starts together.

use std::collections::BTreeMap;

use super::Checker;
use crate::{Condition, Graph, Name, Role, TaskSpec, closest, limits};

/// The tasks of one named gang that have been checked so far.
struct NamedGang<'a> {
    first_name: &'a Name,
    first: &'a TaskSpec,
    replicas: u64,
}

impl Checker<'_> {
    pub(super) fn dependencies(
        &mut self,
        name: &Name,
        task: &TaskSpec,
        field: &str,
        conditions: &BTreeMap<Name, Condition>,
    ) {
        for (needed, &condition) in conditions {
            if self.is_full() {
                return;
            }
            let fault = match self.job.tasks.get(needed) {
                None => self.no_such_task(needed),
                Some(_) if needed == name => "a task cannot wait for itself".to_owned(),
                Some(other) => match impossible(task, other, condition) {
                    Some(why) if condition == Condition::Each => {
                        format!("cannot follow `{needed}` replica by replica: {why}")
                    }
                    Some(why) => format!("cannot wait for `{needed}` to have {condition}: {why}"),
                    None => continue,
                },
            };
            self.report(&[field, needed.as_str()], fault);
        }
    }

    pub(super) fn no_such_task(&self, name: &Name) -> String {
        match closest(name.as_str(), self.names_to_suggest()) {
            Some(meant) => format!("there is no task `{name}`; did you mean `{meant}`?"),
            None => format!("there is no task `{name}`"),
        }
    }

    /// The names that a misspelt one is compared with. Comparing is slow, and a job with more tasks
    /// than this was not typed by hand.
    fn names_to_suggest(&self) -> impl Iterator<Item = &str> {
        self.job.tasks.keys().map(Name::as_str).take(1000)
    }

    /// Bounds the helpers: sidecars, and tasks that others run beside. They all start together.
    pub(super) fn helpers(&mut self) {
        let awaited = self.job.awaited_alongside();
        let mut replicas: u64 = 0;
        for (name, task) in &self.job.tasks {
            if task.sidecar || awaited.contains(name) {
                replicas = replicas.saturating_add(task.replica_count());
            }
        }
        self.task = None;
        self.at_most(
            replicas,
            limits::TOGETHER,
            &["tasks"],
            "replicas of sidecars and other helpers",
        );
    }

    pub(super) fn gangs(&mut self) {
        let mut named = BTreeMap::new();
        for (name, task) in &self.job.tasks {
            let Some(gang) = &task.gang else { continue };
            self.task = Some(name);
            let mut size = task.replica_count();
            let least = gang.min.map_or(size, u64::from);
            self.require(
                (1..=size).contains(&least),
                &["gang", "min"],
                "must be from 1 to the number of replicas",
            );
            let allowed = task.parallelism.is_none_or(|most| u64::from(most) >= least);
            self.require(allowed, &["parallelism"], "is less than the gang needs to start");
            self.require(
                task.role() == Role::Main,
                &["gang"],
                "a sidecar or `finally` task cannot be in a gang",
            );
            if let Some(gang) = &gang.name {
                let NamedGang { first_name, first, replicas } = named
                    .entry(gang)
                    .or_insert(NamedGang { first_name: name, first: task, replicas: 0 });
                *replicas = replicas.saturating_add(size);
                size = *replicas;
                if first.after != task.after || first.after_any != task.after_any {
                    self.report(
                        &["gang"],
                        format!(
                            "it starts together with `{first_name}`, so it needs the same `after`"
                        ),
                    );
                }
            }
            self.at_most(size, limits::TOGETHER, &["gang"], "replicas");
        }
    }

    pub(super) fn cycle(&mut self) {
        let Some(cycle) = Graph::of(self.job).cycle().filter(|cycle| cycle.len() > 1) else {
            return;
        };
        let tasks = &self.job.tasks;
        let named =
            cycle.iter().filter_map(|task| tasks.get_index(task.at())).map(|(name, _)| name);
        let names: Vec<_> = named.take(10).collect();
        let mut chain: Vec<_> = names.iter().map(|name| name.as_str()).collect();
        if cycle.len() > names.len() {
            chain.push("...");
        }
        chain.push(chain[0]);
        self.task = Some(names[0]);
        let (first, next) = (&tasks[names[0]], names[1]);
        let field = if first.after.contains_key(next) {
            ["after", next.as_str()]
        } else if first.after_any.contains_key(next) {
            ["after_any", next.as_str()]
        } else {
            ["each", "from"]
        };
        self.report(&field, format!("these tasks wait for each other: {}", chain.join(" -> ")));
    }
}

/// Why `task` would wait for ever, or to no purpose, for `other` to meet `condition`.
fn impossible(task: &TaskSpec, other: &TaskSpec, condition: Condition) -> Option<&'static str> {
    let throttled = other.parallelism.is_some_and(|most| u64::from(most) < other.replica_count());
    match (task.role(), other.role(), condition.runs_alongside()) {
        (Role::Finally, Role::Finally, false) => None,
        (Role::Finally, Role::Finally, true) => {
            Some("`finally` tasks wait only for each other's end")
        }
        (Role::Finally, ..) => {
            Some("a `finally` task runs after all the rest, whatever the verdict")
        }
        (_, Role::Finally, _) => Some("it is `finally`, so it runs after all the rest"),
        (_, Role::Sidecar, false) => Some("a sidecar runs until the rest have ended; use `ready`"),
        (.., true) if throttled => Some("its `parallelism` keeps some replicas from starting"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::{Problem, validate};

    fn problems(tasks: &str) -> Vec<String> {
        let job = serde_json::from_str(&format!(r#"{{"name": "j", "tasks": {tasks}}}"#)).unwrap();
        validate(&job).iter().map(Problem::to_string).collect()
    }

    #[test]
    fn a_misspelt_dependency_gets_a_suggestion() {
        assert_eq!(
            problems(r#"{"build": {"run": "x"}, "b": {"run": "x", "after": {"biuld": "ended"}}}"#),
            ["tasks.b.after.biuld: there is no task `biuld`; did you mean `build`?"]
        );
    }

    #[test]
    fn a_cycle_is_spelt_out_without_the_tasks_behind_it() {
        assert_eq!(
            problems(
                r#"{"z": {"run": "x", "after": {"a": "ended"}},
                    "a": {"run": "x", "after": {"b": "ended"}},
                    "b": {"run": "x", "after_any": {"a": "ready"}}}"#
            ),
            ["tasks.a.after.b: these tasks wait for each other: a -> b -> a"]
        );
    }

    #[test]
    fn waiting_for_a_sidecar_to_end_is_refused() {
        let found = problems(
            r#"{"s": {"run": "x", "sidecar": true}, "m": {"run": "x", "after": {"s": "ended"}}}"#,
        );
        assert!(found[0].starts_with("tasks.m.after.s: cannot wait for `s`"), "{found:?}");
    }
}
