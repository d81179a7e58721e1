//! The local engine, as the server sees it.

use std::{io, path::Path, sync::Arc};

use ganger_api::{EngineKind, Error};
use ganger_archive::ArchiveStore;
use ganger_engine::{
    Connecting, Context, Engine, Needs, Plan, Reporter, RunAs, RunningEngine, Submission,
};
use ganger_linux::Account;
use ganger_spec::{Bytes, Env, JobId};

use crate::{
    container,
    disk::QuotaMeter,
    engine::{RunningLocalEngine, check_log_paths},
    node::Capacity,
    session,
    state::archives_of_account,
    variables::forget_attempt,
};

/// The engine that runs attempts as processes on this machine.
#[derive(Debug, Clone, Default)]
pub struct LocalEngine {
    pub capacity: Capacity,
}

impl Engine for LocalEngine {
    fn kind(&self) -> EngineKind {
        EngineKind::Local
    }

    fn runs_tasks_here(&self) -> bool {
        true
    }

    fn filter_environment(&self, captured: &mut Env) {
        forget_attempt(captured);
    }

    fn admit(&self, submission: &mut Submission) -> Result<Needs, Error> {
        check_log_paths(submission)?;
        if submission.spec.needs_containers() {
            submission.runtime = Some(container_runtime(submission)?);
        }
        for task in submission.spec.tasks.values_mut() {
            session::prepare_input(task);
        }
        Ok(Needs::default())
    }

    fn restore_task(&self, task: &mut ganger_spec::TaskSpec) {
        session::restore_input(task);
    }

    fn start(&self, context: Context, report: Reporter) -> io::Result<Box<dyn RunningEngine>> {
        Ok(Box::new(RunningLocalEngine::start(self.capacity.clone(), context, report)?))
    }

    fn attach(&self, plan: Arc<Plan>) -> Connecting {
        Box::pin(async move { session::to_input(&plan).await })
    }

    fn archives_of_account(&self, owner: &RunAs, job: JobId) -> Option<ArchiveStore> {
        Some(archives_of_account(owner, job))
    }

    fn disk_used_by(&self, owner: &RunAs, run_dir: &Path, log_dir: &Path) -> io::Result<Bytes> {
        QuotaMeter::new(owner, run_dir, log_dir).used()
    }
}

/// The program that would run the job's containers for its submitter.
fn container_runtime(submission: &Submission) -> Result<String, Error> {
    let account = submission.run_as.as_ref().map(Account::for_job).transpose();
    let account = account.map_err(Error::forbidden)?;
    container::find_runtime(&submission.captured_env(), account.as_ref()).map_err(|found| {
        Error::invalid(format!(
            "{} runs in containers, and there is nothing to run them with: {found}. Install \
             Podman or Docker, or pass --on-host to run its commands as plain processes here",
            submission.spec.name
        ))
    })
}
