//! Fitting one job to its submitter, and to this server's engine.

use ganger_api::Error;
use ganger_core::{Environment, Submission};
use ganger_spec::{Env, JobSpec, TaskSpec, validate};

use super::{checks::refuse_problems, contact};
use crate::{EngineConfig, access::Caller, os::random, server_state::ServerState};

/// Makes a submission of a job, or says why the job is wrong, forbidden or cannot run here.
pub fn fit(
    mut spec: JobSpec,
    folder: &str,
    captured: Environment,
    caller: &Caller,
    server: &ServerState,
) -> Result<Submission, Error> {
    let engine = &server.engine;
    if engine.runs_tasks_here() {
        spec.expand_home(&home_of(caller));
    } else {
        let problem = spec.find_home();
        refuse_problems(&spec.name, problem)?;
    }
    let mut submission =
        Submission { folder: folder.into(), captured, ..Submission::bare(prepare(spec)?) };
    hand_to_account(&mut submission, caller, server);
    admit(&mut submission, caller, engine)?;
    contact::provide(&mut submission, server)?;
    let spec = &submission.spec;
    // Tokens and SSH keys are derived from the secret. A job that can use neither stores none.
    let needs_keys = submission.contact.is_some()
        || !spec.files.is_empty()
        || spec.tasks.values().any(TaskSpec::is_pod);
    if needs_keys || !engine.runs_tasks_here() {
        submission.secret = Some(random()?);
    }
    Ok(submission)
}

/// Has the engine fit the job, and checks that the caller may have what the job then needs.
pub fn admit(
    submission: &mut Submission,
    caller: &Caller,
    engine: &EngineConfig,
) -> Result<(), Error> {
    caller.check_queue(&submission.spec.queue())?;
    caller.check_needs(&engine.admit(submission)?, engine.default_namespace())
}

/// On a shared server, makes the job its submitter's.
fn hand_to_account(submission: &mut Submission, caller: &Caller, server: &ServerState) {
    if let Some(account) = &caller.account
        && let Some(users) = server.users()
    {
        submission.run_as = Some(account.run_as(&users));
        submission.groups = caller.groups.clone();
    }
}

/// What a job keeps of `captured`. On a shared server, nothing of root's environment stands in
/// for the submitter's.
pub fn environment(mut captured: Env, caller: &Caller, server: &ServerState) -> Environment {
    if let Some(account) = &caller.account
        && server.users().is_some()
    {
        for (name, value) in [
            ("HOME", home_of(caller)),
            ("USER", account.name.clone()),
            ("LOGNAME", account.name.clone()),
        ] {
            captured.entry(name.into()).or_insert(value);
        }
    }
    captured.into()
}

/// The home folder of the account that the caller's tasks run as, or else `/`.
pub fn home_of(caller: &Caller) -> String {
    let home = match &caller.account {
        Some(account) => account.home.clone(),
        None => std::env::home_dir().unwrap_or_default(),
    };
    match home.to_str() {
        Some(text) if home.is_absolute() => text.into(),
        _ => "/".into(),
    }
}

/// Checks the job, and spells out what its shorthands stand for.
fn prepare(mut spec: JobSpec) -> Result<JobSpec, Error> {
    let name = spec.name.clone();
    refuse_problems(&name, spec.inherit_replicas().err())?;
    refuse_problems(&name, validate(&spec))?;
    if spec.on_host
        || spec.framework.is_some()
        || spec.tasks.values().any(|task| task.framework.is_some())
    {
        spec.expand_frameworks();
        refuse_problems(&name, spec.adapt_to_host())?;
        refuse_problems(&name, validate(&spec))?;
    }
    Ok(spec)
}
