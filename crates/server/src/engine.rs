//! The one place in the server that knows which engines there are.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use ganger_api::Error;
use ganger_core::{Effect, Report, Submission};
pub use ganger_kube::Needs;
use ganger_local::{Account, Capacity, Clock};
use ganger_spec::{JobId, Name};

#[derive(Clone)]
pub enum EngineConfig {
    Local(Capacity),
    Kubernetes(Arc<ganger_kube::Cluster>),
}

/// What an engine is given by the server that it starts in.
pub struct Site {
    pub run_dir: PathBuf,
    pub log_dir: PathBuf,
    pub users: Option<PathBuf>,
    pub quotas: crate::Quotas,
    pub clock: Clock,
    /// Tells this store's pods from those of another Ganger: a few letters and digits.
    pub installation: String,
    /// What was made for any other job is left over, and is removed.
    pub live_jobs: Vec<JobId>,
    /// False from the moment that another controller may be the leader.
    pub may_act: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl EngineConfig {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    /// The Kubernetes namespace of jobs that name none.
    pub fn default_namespace(&self) -> Option<&str> {
        match self {
            Self::Local(_) => None,
            Self::Kubernetes(cluster) => Some(&cluster.namespace),
        }
    }

    /// Fits a valid job to the engine, or says why it cannot run there. It may block for a while.
    /// On the local engine a job needs nothing in particular.
    pub fn admit(&self, submission: &mut Submission) -> Result<Needs, Error> {
        let name = submission.spec.name.clone();
        match self {
            Self::Local(_) => {
                if submission.spec.needs_containers() {
                    submission.runtime = Some(runtime(&name, submission)?);
                }
                submission.spec.tasks.values_mut().for_each(ganger_local::session::prepare);
                Ok(Needs::default())
            }
            Self::Kubernetes(_) if submission.spec.tasks.values().any(|it| it.input.is_some()) => {
                Err(Error::invalid(
                    "on Kubernetes a task takes no input; submit one that waits, and use `ganger exec`",
                ))
            }
            Self::Kubernetes(cluster) => {
                submission.captured.clear();
                cluster.admit(&mut submission.spec).map_err(|problems| {
                    let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
                    Error::invalid(format!("{name}: {}", lines.join("; ")))
                })
            }
        }
    }
}

fn runtime(job: &Name, submission: &Submission) -> Result<String, Error> {
    let (captured, run_as) = (submission.captured_env(), &submission.run_as);
    let account = run_as.as_ref().map(Account::for_job).transpose().map_err(Error::forbidden)?;
    ganger_local::find_runtime(&captured, account.as_ref()).map_err(|found| {
        Error::invalid(format!(
            "{job} runs in containers, and there is nothing to run them with: {found}. Install \
             Podman or Docker, or pass --on-host to run its commands as plain processes here"
        ))
    })
}

/// Dropping it shuts it down. Running tasks go on, for the next engine to adopt.
pub enum Engine {
    Local(ganger_local::Engine),
    Kubernetes(ganger_kube::Engine),
}

impl Engine {
    /// It calls `report` from another thread, and soon after the first [`Effect::Resync`].
    pub fn start(
        config: &EngineConfig,
        site: Site,
        report: impl Fn(Vec<Report>) + Send + 'static,
    ) -> anyhow::Result<Self> {
        let Site { run_dir, log_dir, users, quotas, clock, installation, live_jobs, may_act } =
            site;
        match config {
            EngineConfig::Local(capacity) => {
                let config = ganger_local::Config {
                    run_dir,
                    log_dir,
                    users,
                    quotas,
                    capacity: capacity.clone(),
                    clock,
                };
                let engine = ganger_local::Engine::start(config, report);
                engine.map(Self::Local).context("cannot start the local engine")
            }
            EngineConfig::Kubernetes(cluster) => {
                let cluster = Arc::clone(cluster);
                let setup = ganger_kube::Setup {
                    cluster,
                    log_dir,
                    clock,
                    installation,
                    live_jobs,
                    may_act,
                };
                let engine = ganger_kube::Engine::start(setup, report);
                engine.map(Self::Kubernetes).context("cannot start the Kubernetes engine")
            }
        }
    }

    /// Never blocks.
    pub fn apply(&self, effects: Vec<Effect>) {
        match self {
            Self::Local(engine) => engine.apply(effects),
            Self::Kubernetes(engine) => engine.apply(effects),
        }
    }

    /// On the local engine, has a helper start in the attempt and knock at `door`.
    pub fn visit(&self, attempt: ganger_core::AttemptId, door: String) {
        if let Self::Local(engine) = self {
            engine.visit(attempt, door);
        }
    }

    /// Deletes what a job that is removed still has, in the background.
    pub fn discard_checkpoints(&self, job: JobId) {
        if let Self::Local(engine) = self {
            engine.discard_checkpoints(job);
        }
    }

    /// Has the engine put back whatever of its own was deleted. `None` if it keeps no files.
    pub fn restore_files(&self) -> Option<ganger_local::Restoring> {
        match self {
            Self::Local(engine) => Some(engine.restore_files()),
            Self::Kubernetes(_) => None,
        }
    }

    pub fn supervision(&self) -> Option<ganger_api::Supervision> {
        match self {
            Self::Local(engine) => Some(engine.supervision()),
            Self::Kubernetes(_) => None,
        }
    }
}
