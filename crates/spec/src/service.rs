//! A service: instances of one task that are kept running, and how they are replaced.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Bytes, Command, JobSpec, Milli, Name, OnLost, Port, PortNumber, Probe, Problem, Reference,
    Span, TaskSpec, is_default, validate,
};

const PORT_VARIABLE: &str = "PORT";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceSpec {
    /// What an instance is: a job of one task, whose `replicas` is the number of instances.
    pub job: JobSpec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deploy: Deploy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub balancer: Option<Balancer>,
}

/// How instances are replaced, in a deploy or a bounce.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Deploy {
    #[serde(skip_serializing_if = "is_default")]
    pub strategy: Rollout,
    /// How many are replaced at a time. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// How many go first. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canaries: Option<u32>,
    /// Without it, canaries wait for `promote`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promote_after: Option<Span>,
    /// For each step, and for an instance to become ready. The default is 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// A deploy fails once this many new instances have. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<u32>,
    /// How long an instance must be ready before it counts. The default is 2s if it has no probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<Span>,
    /// Where there is no room for an extra instance, stop an old one first.
    #[serde(skip_serializing_if = "is_default")]
    pub in_place: bool,
    /// False never runs an instance beside the one that it replaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rollout {
    #[default]
    Rolling,
    AllAtOnce,
    Canary,
}

/// What is told when an instance may get requests, and when it no longer may.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Balancer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Command>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<String>,
    /// From an instance's removal to its stop. The default is 2s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Span>,
}

impl Deploy {
    pub fn step(&self) -> u32 {
        self.step.unwrap_or(1)
    }

    pub fn timeout(&self) -> Span {
        self.timeout.unwrap_or(Span::secs(600))
    }
}

impl Balancer {
    pub fn drain(&self) -> Span {
        self.drain.unwrap_or(Span::secs(2))
    }
}

impl ServiceSpec {
    pub const MOST_REPLICAS: u32 = 1000;
    /// An instance's job and task have none of these.
    pub const FOREIGN_FIELDS: &[&str] = &[
        "after",
        "after_any",
        "allow_failure",
        "at",
        "capture_env",
        "each",
        "finally",
        "framework",
        "gang",
        "hostnames",
        "hosts_for",
        "input",
        "matrix",
        "max_failures",
        "max_restarts",
        "on_lost",
        "parallelism",
        "partition_size",
        "policies",
        "retries",
        "retry_on",
        "schedule",
        "share_retries",
        "sidecar",
        "succeed_when",
        "supersede",
        "team",
        "suspended",
        "suspend_resets_timeout",
        "tasks",
        "timeout",
    ];
    const LOG_LIMIT: Bytes = Bytes(64 << 20);

    /// Like all below, it needs a service that has a task.
    fn task(&self) -> &TaskSpec {
        &self.job.tasks[0]
    }

    pub fn replicas(&self) -> u32 {
        self.task().replicas.unwrap_or(1)
    }

    /// Whether two instances on one machine would want the same port.
    pub fn has_fixed_port(&self) -> bool {
        let is_fixed = |probe: &Probe| match probe {
            Probe::Tcp(port) => matches!(port, Port::Number(_)),
            Probe::Http(url) => !url.contains("$(@port"),
            Probe::Run(_) => false,
        };
        let job = self.instance();
        !job.needs_containers() && (self.sets_port() || job.tasks[0].ready.iter().any(is_fixed))
    }

    fn sets_port(&self) -> bool {
        [&self.job.env, &self.task().env].iter().any(|env| env.contains_key(PORT_VARIABLE))
    }

    /// The job of one instance.
    pub fn instance(&self) -> JobSpec {
        let mut job = self.job.clone();
        job.log_limit.get_or_insert(Self::LOG_LIMIT);
        let task = &mut job.tasks[0];
        (task.replicas, task.on_lost) = (None, OnLost::Fail);
        task.resources.cpu.get_or_insert(Milli(100));
        if task.ports.is_empty() {
            task.ports.insert(Name::resembling("port"), PortNumber(None));
        }
        let first = task.ports.keys()[0].clone();
        let port = Reference::Port(None, first.clone()).to_string();
        for probe in task.ready.iter_mut().chain(task.live.as_mut().map(|it| &mut it.probe)) {
            match probe {
                Probe::Tcp(Port::Named(name)) if name.as_str() == PORT_VARIABLE => {
                    *name = first.clone()
                }
                Probe::Http(path) if path.starts_with('/') => {
                    *path = format!("http://127.0.0.1:{port}{path}")
                }
                Probe::Http(url) => {
                    let forms = [":$PORT", ":${PORT}", ":$(PORT)"];
                    *url = forms
                        .iter()
                        .fold(url.clone(), |url, it| url.replace(it, &format!(":{port}")));
                }
                _ => {}
            }
        }
        if !self.sets_port() {
            task.env.insert(PORT_VARIABLE.into(), port);
        }
        job
    }

    /// Their paths are those of a file, in which the task's fields are at the top.
    pub fn problems(&self) -> Vec<Problem> {
        if self.job.tasks.len() != 1 {
            return vec![Problem::at("tasks", "a service has exactly one task")];
        }
        let written = [serde_json::json!(self.job), serde_json::json!(self.task())];
        let is_set =
            |field: &str| field != "tasks" && written.iter().any(|it| it.get(field).is_some());
        let foreign = Self::FOREIGN_FIELDS.iter().filter(|field| is_set(field));
        let mut problems: Vec<_> =
            foreign.map(|it| Problem::at(it, "a service cannot have this")).collect();
        problems.extend(self.faults().map(|(field, message)| Problem::at(field, message)));
        problems.extend(validate(&self.instance()).into_iter().map(|mut problem| {
            if problem.path.0.len() > 2 && problem.path.0[0] == "tasks" {
                problem.path.0.drain(..2);
            }
            problem
        }));
        problems
    }

    fn faults(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let (deploy, balancer) = (&self.deploy, self.balancer.as_ref());
        let is_canary = deploy.strategy == Rollout::Canary;
        let is_url = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        let is_runnable = |run: &Command| !run.is_empty() && !run.words().concat().contains('\0');
        let (positive, for_canaries) = ("must be more than zero", "needs `strategy: canary`");
        let faults = [
            (self.replicas() > Self::MOST_REPLICAS, "replicas", "a service has at most 1000"),
            (
                self.task().placement.minds_siblings(),
                "placement",
                "a service cannot have `one_per_node` or `spread_by`",
            ),
            (deploy.step == Some(0), "deploy.step", positive),
            (deploy.canaries == Some(0), "deploy.canaries", positive),
            (deploy.max_failures == Some(0), "deploy.max_failures", positive),
            (deploy.timeout == Some(Span::ZERO), "deploy.timeout", positive),
            (
                deploy.min_ready >= Some(deploy.timeout()),
                "deploy.min_ready",
                "must be less than `timeout`",
            ),
            (deploy.canaries.is_some() && !is_canary, "deploy.canaries", for_canaries),
            (deploy.promote_after.is_some() && !is_canary, "deploy.promote_after", for_canaries),
            (
                balancer.is_some_and(|it| it.run.is_some() == it.http.is_some()),
                "balancer",
                "needs either `run` or `http`",
            ),
            (
                balancer.is_some_and(|it| !it.run.iter().all(is_runnable)),
                "balancer.run",
                "is no command",
            ),
            (
                balancer.is_some_and(|it| !it.http.iter().all(is_url)),
                "balancer.http",
                "must be a URL",
            ),
            (
                balancer.is_some() && self.sets_port(),
                "balancer",
                "is told the allocated port, so `PORT` cannot be set",
            ),
        ];
        faults.into_iter().filter(|(is_so, ..)| *is_so).map(|(_, field, message)| (field, message))
    }
}
