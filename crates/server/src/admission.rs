//! From a request to submit, to plans that the core and this server's engine can run.

use std::sync::Arc;

use ganger_api::{Error, Submit};
use ganger_control::Accepted;
use ganger_core::{Plan, Submission};
use ganger_spec::{Env, JobSpec, Problem, TaskSpec, validate};

use crate::{EngineConfig, access::Caller, host::random};

const LONGEST_KEY: usize = 256;
/// With more tasks and items than this, a request is checked on another thread.
const QUICK_TO_CHECK: usize = 100;

/// Whether [`accept`] is too brief to be worth another thread.
pub fn is_quick(request: &Submit, engine: &EngineConfig) -> bool {
    let size = |task: &TaskSpec| 1 + task.each.as_ref().map_or(0, Vec::len);
    let tasks = || request.jobs.iter().flat_map(|job| job.tasks.values());
    engine.is_local()
        && tasks().map(size).sum::<usize>() <= QUICK_TO_CHECK
        && !tasks().any(TaskSpec::is_pod)
}

pub fn accept(request: Submit, caller: &Caller, engine: &EngineConfig) -> Result<Accepted, Error> {
    check_request(&request)?;
    let Submit { jobs, folder, mut env, key } = request;
    let folder = folder.unwrap_or_else(own_home);
    env.retain(|name, _| !ganger_local::is_attempt_variable(name));
    let plans = jobs.into_iter().map(|spec| {
        let spec = prepare(spec)?;
        let captured = if spec.captures_env() { env.clone() } else { Env::new() };
        let mut submission =
            Submission { folder: folder.clone(), captured, ..Submission::bare(spec) };
        admit(&mut submission, caller, engine)?;
        let spec = &submission.spec;
        let is_elaborate = !spec.files.is_empty() || spec.tasks.values().any(TaskSpec::is_pod);
        submission.secret = (is_elaborate || !engine.is_local()).then(random).transpose()?;
        Ok(Arc::new(Plan::new(submission)))
    });
    let plans = plans.collect::<Result<_, Error>>()?;
    Ok(Accepted { plans, namespace: caller.name.clone(), owner: caller.name.clone(), key })
}

/// The caller's rights may be narrower than those with which the job was submitted.
pub fn check_retry(plan: &Plan, caller: &Caller, engine: &EngineConfig) -> Result<(), Error> {
    if caller.is_admin() { Ok(()) } else { admit(&mut plan.submission.clone(), caller, engine) }
}

fn admit(submission: &mut Submission, caller: &Caller, engine: &EngineConfig) -> Result<(), Error> {
    caller.check_queue(&submission.spec.queue())?;
    caller.check_needs(&engine.admit(submission)?, engine.default_namespace())
}

fn own_home() -> String {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    home.and_then(|home| home.into_os_string().into_string().ok()).unwrap_or_else(|| "/".into())
}

fn check_request(Submit { jobs, folder, env, key }: &Submit) -> Result<(), Error> {
    let is_bad_key = |key: &String| key.is_empty() || key.len() > LONGEST_KEY || key.contains('\0');
    let is_bad_variable =
        |(name, value): (&String, &String)| name.contains(['=', '\0']) || value.contains('\0');
    Err(Error::invalid(match () {
        () if jobs.is_empty() => "jobs: there is no job".to_owned(),
        () if folder.as_ref().is_some_and(|it| !it.starts_with('/') || it.contains('\0')) => {
            "folder: must be an absolute path".to_owned()
        }
        () if key.as_ref().is_some_and(is_bad_key) => {
            format!("key: must have 1 to {LONGEST_KEY} bytes, and no NUL")
        }
        () if env.iter().any(is_bad_variable) => {
            "env: a name cannot hold `=`, and neither it nor a value a NUL".to_owned()
        }
        () => return Ok(()),
    }))
}

/// Checks the job, and spells out what its shorthands stand for.
fn prepare(mut spec: JobSpec) -> Result<JobSpec, Error> {
    let name = spec.name.clone();
    let refuse = |problems: Vec<Problem>| {
        let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
        match lines.is_empty() {
            true => Ok(()),
            false => Err(Error::invalid(format!("{name}: {}", lines.join("; ")))),
        }
    };
    refuse(validate(&spec))?;
    if spec.schedule.is_some() {
        return Err(Error::invalid(format!(
            "{name}: jobs cannot recur yet; to run it once, take out its `schedule` \
             (`ganger convert` prints a manifest as a job)"
        )));
    }
    if spec.on_host
        || spec.framework.is_some()
        || spec.tasks.values().any(|it| it.framework.is_some())
    {
        spec.wire_frameworks();
        refuse(spec.settle_on_host())?;
        refuse(validate(&spec))?;
    }
    Ok(spec)
}
