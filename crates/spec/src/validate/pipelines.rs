//! The rules for tasks that follow another replica by replica, or fan out over what another found.

use std::collections::BTreeSet;

use super::Checker;
use crate::{Condition, Name, Role, TaskSpec, limits};

impl Checker<'_> {
    pub(super) fn pipelines(&mut self) {
        let job = self.job;
        let helpers = job.awaited_alongside();
        let has_final_ends = !job.restarts_ended_replicas() && !job.is_resizable();
        let mut sources = BTreeSet::new();
        for (name, task) in &job.tasks {
            self.task = Some(name);
            for (needed, condition) in &task.after_any {
                let field = ["after_any", needed.as_str()];
                self.require(*condition != Condition::Each, &field, "`each` belongs under `after`");
            }
            let field = match (task.source(), task.upstreams().next()) {
                (Some(_), _) => ["each", "from"],
                (None, Some(upstream)) => ["after", upstream.as_str()],
                (None, None) => continue,
            };
            let message = "is not for a job that is resized, or whose policies restart replicas \
                           that have ended";
            self.require(has_final_ends, &field, message);
            if let Some(fault) = why_not_in_pipeline(task, helpers.contains(name)) {
                self.report(&field, format!("is not for {fault}"));
            }
            self.upstreams(task);
            if let Some(source) = task.source() {
                self.source(name, task, source);
                sources.insert(source);
            }
        }
        self.task = None;
        let things = "tasks that are named in `each: {from}`";
        self.at_most(sources.len() as u64, limits::LIST as u64, &["tasks"], things);
        if !sources.is_empty() {
            self.rules_count_known_replicas();
        }
    }

    fn upstreams(&mut self, task: &TaskSpec) {
        let count = task.upstreams().count() as u64;
        self.at_most(count, limits::LIST as u64, &["after"], "tasks that it follows with `each`");
        for name in task.upstreams().take(limits::LIST) {
            let Some(upstream) = self.job.tasks.get(name) else { continue };
            let field = ["after", name.as_str()];
            self.require(
                upstream.team.is_none(),
                &field,
                "a team's replicas do not end one by one",
            );
            let (own, theirs) = (describe_size(task), describe_size(upstream));
            if own != theirs {
                let message = format!(
                    "`each` pairs replicas by index, but `{name}` has {theirs} and this task \
                     {own}; leave out this task's `each`, `matrix` and `replicas` to have the same"
                );
                self.report(&field, message);
            }
        }
    }

    fn source(&mut self, name: &Name, task: &TaskSpec, from: &Name) {
        let field = ["each", "from"];
        let is_plain = task.ports.is_empty() && task.framework.is_none();
        self.require(is_plain, &field, "is not for a task with `ports` or a `framework`");
        self.at_most(task.combinations(), limits::REPLICAS, &["matrix"], "replicas");
        let fault = match self.job.tasks.get(from) {
            None => return self.report(&field, self.no_such_task(from)),
            Some(_) if from == name => "a task cannot wait for itself",
            Some(source) if source.role() != Role::Main => "it is a sidecar or `finally`",
            Some(source) if source.team.is_some() => "it is a team",
            Some(source) if source.is_from_manifest() => "it is a manifest's",
            Some(source) if source.hosts_for.is_some() => "it only hosts another task",
            Some(source) if source.allow_failure => {
                "with `allow_failure` some of them could be missing"
            }
            Some(_) => return,
        };
        self.report(&field, format!("cannot take the items of `{from}`: {fault}"));
    }

    fn rules_count_known_replicas(&mut self) {
        let job = self.job;
        for (position, rule) in job.succeed_when.iter().enumerate().take(limits::LIST) {
            let counted = rule.positions(job).into_iter().filter_map(|at| job.tasks.get_index(at));
            let minimums = rule.at_least.keys().filter_map(|name| job.tasks.get_key_value(name));
            let unknown = counted.chain(minimums).find(|(_, task)| task.source().is_some());
            if let Some((name, _)) = unknown {
                let message = format!("cannot count `{name}`, whose replicas are yet to be found");
                self.report(&["succeed_when", &position.to_string()], message);
            }
        }
    }
}

/// What kind of task this is, if its replicas cannot come one by one.
fn why_not_in_pipeline(task: &TaskSpec, is_helper: bool) -> Option<&'static str> {
    if task.role() != Role::Main {
        Some("a sidecar or a `finally` task")
    } else if task.gang.is_some() || task.team.is_some() || task.hosts_for.is_some() {
        Some("a gang, a team or a host, whose replicas start together")
    } else if is_helper {
        Some("a task that another awaits as `started` or `ready`")
    } else {
        None
    }
}

/// Words that are the same for two tasks only if they will have as many replicas.
fn describe_size(task: &TaskSpec) -> String {
    let replicas =
        |count| if count == 1 { "1 replica".into() } else { format!("{count} replicas") };
    match task.source() {
        Some(source) => format!("{} for each item of `{source}`", replicas(task.combinations())),
        None => replicas(task.replica_count()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use crate::{JobSpec, validate};

    /// The problems of a job in which `a`, `t` and `z` have these fields, and `a` has two replicas.
    fn problems(job: Value, [a, t, z]: [Value; 3]) -> String {
        let mut job = job;
        job["name"] = "j".into();
        job["tasks"] = json!({"a": a, "t": t, "z": z});
        job["tasks"]["a"]["replicas"] = 2.into();
        for task in ["a", "t", "z"] {
            job["tasks"][task]["run"] = "x".into();
        }
        let mut job: JobSpec = from_value(job).unwrap();
        job.inherit_replicas().unwrap();
        Vec::from_iter(validate(&job).iter().map(ToString::to_string)).join("\n")
    }

    #[test]
    fn a_task_that_cannot_follow_or_fan_out_is_told_why() {
        for (task, expected) in [
            (json!({"after": {"a": "each"}, "replicas": 3}), "`a` has 2 replicas and this task 3"),
            (json!({"after": {"a": "each"}, "each": {"from": "z"}}), "for each item of `z`"),
            (json!({"after_any": {"a": "each"}}), "belongs under `after`"),
            (json!({"after": {"a": "each"}, "gang": {}}), "start together"),
            (json!({"each": {"from": "a"}, "finally": true}), "not for a sidecar or a `finally`"),
            (json!({"each": {"from": "a"}, "ports": {"p": "any"}}), "with `ports`"),
            (json!({"each": {"from": "t"}}), "cannot wait for itself"),
            (json!({"each": {"from": "none"}}), "each.from: there is no task `none`"),
        ] {
            let found = problems(json!({}), [json!({}), task, json!({})]);
            assert!(found.contains(expected), "{expected}: {found}");
        }
    }

    #[test]
    fn what_the_rest_of_the_job_rules_out_is_named() {
        let none = || json!({});
        let restart = json!({"policies": [{"on": "replica_failed", "do": "restart_job"}]});
        for (job, a, z, expected) in [
            (restart, none(), none(), "restart replicas that have ended"),
            (json!({"succeed_when": [{"count": 1}]}), none(), none(), "cannot count `t`"),
            (none(), json!({"allow_failure": true}), none(), "could be missing"),
            (none(), json!({"after": {"t": "ended"}}), none(), "a -> t -> a"),
            (none(), none(), json!({"after": {"t": "ready"}}), "another awaits"),
        ] {
            let found = problems(job, [a, json!({"each": {"from": "a"}}), z]);
            assert!(found.contains(expected), "{expected}: {found}");
        }
    }
}
