//! The rules for parents: services and stored jobs, which stay until removed and make jobs.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::validate;
use crate::{Balancer, Deploy, Problem, Rollout, ServiceSpec, Span, TemplateSpec};

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn require(&mut self, holds: bool, field: &str, message: &str) {
        if !holds {
            self.0.push(Problem::at(field, message));
        }
    }
}

impl TemplateSpec {
    /// What is wrong with the template or its job.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Problems::default();
        problems.require(self.max_runs != Some(0), "max_runs", "must be at least 1");
        for (field, jobs) in [("after", &self.job.after), ("after_any", &self.job.after_any)] {
            problems.require(jobs.is_empty(), field, "a stored job cannot wait for other jobs");
        }
        problems.require(
            self.job.at.is_none(),
            "at",
            "a stored job has no one time at which it starts",
        );
        problems.0.extend(validate(&self.job));
        problems.0
    }
}

impl ServiceSpec {
    /// What is wrong with the service. The paths are those of a file, in which the task's fields
    /// are at the top.
    pub fn problems(&self) -> Vec<Problem> {
        if self.job.tasks.len() != 1 {
            return vec![Problem::at("tasks", "a service has exactly one task")];
        }
        let mut problems = Problems::default();
        for field in self.forbidden_fields() {
            problems.0.push(Problem::at(&field, "a service cannot have this"));
        }
        problems.require(
            self.replicas() <= Self::MAX_REPLICAS,
            "replicas",
            "a service has at most 1000",
        );
        problems.require(
            !self.task().placement.depends_on_siblings(),
            "placement",
            "a service cannot have `one_per_node` or `spread_by`",
        );
        check_deploy(&self.deploy, &mut problems);
        if let Some(balancer) = &self.balancer {
            check_balancer(balancer, &mut problems);
            let message = "is told the allocated port, so `PORT` cannot be set";
            problems.require(!self.sets_port(), "balancer", message);
        }
        for mut problem in validate(&self.instance()) {
            if problem.path.0.len() > 2 && problem.path.0[0] == "tasks" {
                problem.path.0.drain(..2);
            }
            problems.0.push(problem);
        }
        problems.0
    }

    fn forbidden_fields(&self) -> BTreeSet<String> {
        let mut forbidden = fields_set_beyond(&self.job, Self::JOB_FIELDS);
        forbidden.remove("tasks");
        forbidden.extend(fields_set_beyond(self.task(), Self::TASK_FIELDS));
        forbidden
    }
}

/// The fields that are set and not `allowed`. A field that has its default is not serialized.
fn fields_set_beyond(spec: &impl Serialize, allowed: &[&str]) -> BTreeSet<String> {
    let Value::Object(set) = json!(spec) else { return BTreeSet::new() };
    set.into_iter().map(|(field, _)| field).filter(|field| !allowed.contains(&&**field)).collect()
}

fn check_deploy(deploy: &Deploy, problems: &mut Problems) {
    let positive = "must be more than zero";
    problems.require(deploy.step != Some(0), "deploy.step", positive);
    problems.require(deploy.canaries != Some(0), "deploy.canaries", positive);
    problems.require(deploy.max_failures != Some(0), "deploy.max_failures", positive);
    problems.require(deploy.timeout != Some(Span::ZERO), "deploy.timeout", positive);
    let can_be_ready = deploy.min_ready.is_none_or(|wait| wait < deploy.timeout());
    problems.require(can_be_ready, "deploy.min_ready", "must be less than `timeout`");
    if deploy.strategy != Rollout::Canary {
        let message = "needs `strategy: canary`";
        problems.require(deploy.canaries.is_none(), "deploy.canaries", message);
        problems.require(deploy.promote_after.is_none(), "deploy.promote_after", message);
    }
}

fn check_balancer(balancer: &Balancer, problems: &mut Problems) {
    let has_one = balancer.run.is_some() != balancer.http.is_some();
    problems.require(has_one, "balancer", "needs either `run` or `http`");
    if let Some(run) = &balancer.run {
        let has_nul = run.words().iter().any(|word| word.contains('\0'));
        problems.require(!run.is_empty() && !has_nul, "balancer.run", "is no command");
    }
    if let Some(url) = &balancer.http {
        let is_url = url.starts_with("http://") || url.starts_with("https://");
        problems.require(is_url, "balancer.http", "must be a URL");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    #[test]
    fn a_service_is_refused_each_field_that_is_not_listed_for_it_once() {
        let task = json!({"run": "x", "grace": "1s", "timeout": "1h", "retries": 1});
        let job = json!({"name": "s", "priority": 1, "timeout": "1h", "tasks": {"s": task}});
        let service: ServiceSpec = from_value(json!({"job": job})).unwrap();
        let problems: Vec<_> = service.problems().iter().map(Problem::to_string).collect();
        assert_eq!(
            problems,
            ["retries: a service cannot have this", "timeout: a service cannot have this"]
        );
    }
}
