//! Admitting jobs that are submitted or retried.

use std::sync::Arc;

use ganger_api::{Error, Submit};
use ganger_controller::Accepted;
use ganger_core::{Plan, Submission};
use ganger_linux::settings::Peer;
use ganger_spec::{Env, SnapshotId, TaskSpec};

use super::{
    checks::check_request,
    fit::{admit, environment, fit, home_of},
};
use crate::{EngineConfig, access::Caller, server_state::ServerState};

/// With more tasks and items than this, a request is checked on another thread.
const QUICK_TO_CHECK: usize = 100;

/// Whether [`accept`] is too brief to be worth another thread.
pub fn is_quick(request: &Submit, engine: &EngineConfig) -> bool {
    let size = |task: &TaskSpec| 1 + task.listed_items().len();
    let tasks = || request.jobs.iter().flat_map(|job| job.tasks.values());
    engine.runs_tasks_here()
        && tasks().map(size).sum::<usize>() <= QUICK_TO_CHECK
        && !tasks().any(|task| task.is_pod() || !task.outputs.is_empty())
}

/// Checks a request to submit, and makes a plan of each job. This may block.
pub fn accept(request: Submit, caller: &Caller, server: &ServerState) -> Result<Accepted, Error> {
    check_request(&request)?;
    let Submit { jobs, folder, mut env, key, snapshot } = request;
    let snapshot = snapshot.map(|digest| SnapshotId { owner: caller.name.clone(), digest });
    let folder = folder.unwrap_or_else(|| home_of(caller));
    server.engine.filter_environment(&mut env);
    let settings =
        if server.engine.runs_tasks_here() { caller.peer.and_then(Peer::settings) } else { None };
    let captured = environment(env, caller, server);
    let uncaptured = environment(Env::new(), caller, server);
    let mut plans = Vec::with_capacity(jobs.len());
    for spec in jobs {
        if spec.schedule.is_some() {
            return Err(Error::invalid(format!(
                "{} has a schedule, so it is stored with `ganger apply`; `ganger trigger` then \
                 runs it at once",
                spec.name
            )));
        }
        let captured = if spec.captures_env() { captured.clone() } else { uncaptured.clone() };
        let submission = fit(spec, &folder, captured, caller, server)?;
        plans.push(Arc::new(Plan::new(Submission {
            snapshot: snapshot.clone(),
            settings: settings.clone(),
            ..submission
        })));
    }
    Ok(Accepted { plans, namespace: caller.name.clone(), owner: caller.name.clone(), key })
}

/// Checks a job again for a retry, as the caller's rights may be narrower than its submitter's.
pub fn check_retry(plan: &Plan, caller: &Caller, engine: &EngineConfig) -> Result<(), Error> {
    if caller.is_admin() { Ok(()) } else { admit(&mut plan.submission.clone(), caller, engine) }
}
