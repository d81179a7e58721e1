//! The Kubernetes engine, as the server sees it.

mod autoscaling;
mod effects;
mod eviction;
mod orphans;
mod running;
mod session;
mod watch;

use std::{io, sync::Arc};

use ganger_api::{EngineKind, Error};
use ganger_engine::{Context, Engine, Needs, Predecessor, Reporter, RunningEngine, Submission};
use ganger_spec::{Env, Span, TaskSpec};

use self::running::Running;
use crate::{api::Api, cluster::Cluster, context::Setup, lease};

/// The engine that runs attempts as pods.
#[derive(Clone)]
pub struct KubernetesEngine {
    pub cluster: Arc<Cluster>,
}

impl Engine for KubernetesEngine {
    fn kind(&self) -> EngineKind {
        EngineKind::Kubernetes
    }

    fn runs_tasks_here(&self) -> bool {
        false
    }

    /// A pod has its image's environment, and nothing of the submitter's.
    fn filter_environment(&self, captured: &mut Env) {
        captured.clear();
    }

    fn admit(&self, submission: &mut Submission) -> Result<Needs, Error> {
        if submission.spec.tasks.values().any(|task| task.input.is_some()) {
            return Err(Error::invalid(
                "on Kubernetes a task takes no input; submit one that waits, and use `ganger exec`",
            ));
        }
        self.cluster.admit(submission).map_err(|problems| {
            let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
            Error::invalid(format!("{}: {}", submission.spec.name, lines.join("; ")))
        })
    }

    fn restore_task(&self, task: &mut TaskSpec) {
        task.resources.named.remove(&crate::nodes::pods_resource());
    }

    fn start(&self, context: Context, report: Reporter) -> io::Result<Box<dyn RunningEngine>> {
        let Context { log_dir, clock, installation, live_jobs, may_act, tenure, .. } = context;
        let cluster = Arc::clone(&self.cluster);
        let setup = Setup { cluster, log_dir, clock, installation, live_jobs, may_act, tenure };
        Ok(Box::new(Running::start(setup, report)?))
    }

    fn succeed(&self, store: &str) -> io::Result<Option<Predecessor>> {
        let Some(name) = &self.cluster.installation else { return Ok(None) };
        let succeed = async {
            let api = Api::connect(self.cluster.access.clone(), Arc::new(|| true))?;
            lease::succeed(&api, name, store).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime
            .block_on(succeed)
            .map_err(|error| io::Error::other(format!("cannot start the engine: {error}")))
    }

    fn default_namespace(&self) -> Option<&str> {
        Some(&self.cluster.namespace)
    }

    /// Kubernetes lets nobody put off the deadline of a pod that exists.
    fn fixed_deadline(&self, task: &TaskSpec) -> Option<Span> {
        task.pod_deadline()
    }
}
