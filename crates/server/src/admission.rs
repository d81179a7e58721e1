//! From a request to submit, to plans that the core and this server's engine can run.

use std::sync::Arc;

use ganger_api::{Apply, Error, Submit};
use ganger_controller::{Accepted, Admitted, ParentDefinition};
use ganger_core::{Environment, Plan, Submission};
use ganger_linux::settings::Peer;
use ganger_services::{service, template};
use ganger_spec::{
    Env, JobSpec, Name, Problem, ServiceSpec, SnapshotId, TaskSpec, TemplateSpec, validate,
};

use crate::{
    EngineConfig,
    access::Caller,
    contact,
    host::{Host, random},
};

const LONGEST_KEY: usize = 256;
/// With more tasks and items than this, a request is checked on another thread.
const QUICK_TO_CHECK: usize = 100;

/// Whether [`accept`] is too brief to be worth another thread.
pub fn is_quick(request: &Submit, engine: &EngineConfig) -> bool {
    let size = |task: &TaskSpec| 1 + task.each.as_ref().map_or(0, Vec::len);
    let tasks = || request.jobs.iter().flat_map(|job| job.tasks.values());
    engine.runs_tasks_here()
        && tasks().map(size).sum::<usize>() <= QUICK_TO_CHECK
        && !tasks().any(|task| task.is_pod() || !task.outputs.is_empty())
}

pub fn accept(request: Submit, caller: &Caller, host: &Host) -> Result<Accepted, Error> {
    check_request(&request)?;
    let Submit { jobs, folder, mut env, key, snapshot } = request;
    let snapshot = snapshot.map(|digest| SnapshotId { owner: caller.name.clone(), digest });
    let folder = folder.unwrap_or_else(|| home_of(caller));
    host.engine.filter_environment(&mut env);
    let settings =
        if host.engine.runs_tasks_here() { caller.peer.and_then(Peer::settings) } else { None };
    let [captured, uncaptured] = [env, Env::new()].map(|env| environment(env, caller, host));
    let plans = jobs.into_iter().map(|spec| {
        if spec.schedule.is_some() {
            return Err(Error::invalid(format!(
                "{} has a schedule, so it is stored with `ganger apply`; `ganger trigger` then \
                 runs it at once",
                spec.name
            )));
        }
        let captured = if spec.captures_env() { captured.clone() } else { uncaptured.clone() };
        let submission = fit(spec, &folder, captured, caller, host)?;
        Ok(Arc::new(Plan::new(Submission {
            snapshot: snapshot.clone(),
            settings: settings.clone(),
            ..submission
        })))
    });
    let plans = plans.collect::<Result<_, Error>>()?;
    Ok(Accepted { plans, namespace: caller.name.clone(), owner: caller.name.clone(), key })
}

fn fit(
    mut spec: JobSpec,
    folder: &str,
    captured: Environment,
    caller: &Caller,
    host: &Host,
) -> Result<Submission, Error> {
    let engine = &host.engine;
    if engine.runs_tasks_here() {
        spec.expand_home(&home_of(caller));
    } else {
        let problem = spec.find_home();
        refuse(&spec.name, Vec::from_iter(problem))?;
    }
    let mut submission =
        Submission { folder: folder.into(), captured, ..Submission::bare(prepare(spec)?) };
    hand_to_account(&mut submission, caller, host);
    admit(&mut submission, caller, engine)?;
    contact::provide(&mut submission, host)?;
    let spec = &submission.spec;
    let is_elaborate = submission.contact.is_some()
        || !spec.files.is_empty()
        || spec.tasks.values().any(TaskSpec::is_pod);
    submission.secret = (is_elaborate || !engine.runs_tasks_here()).then(random).transpose()?;
    Ok(submission)
}

/// Takes the services and templates out of the request.
pub fn accept_lasting(
    request: &mut Apply,
    caller: &Caller,
    host: &Host,
) -> Result<Admitted, Error> {
    check_folder(&request.folder)?;
    if request.queues.len() + request.definitions.len() > 0 {
        caller.check_is_admin("apply queues or definitions")?;
    }
    let folder = request.folder.take().unwrap_or_else(|| home_of(caller));
    let fit = |spec| fit(spec, &folder, environment(Env::new(), caller, host), caller, host);
    let service = |spec: ServiceSpec| {
        refuse(&spec.job.name, spec.problems())?;
        if let Some(balancer) = &spec.balancer {
            // Only a command can be run with an account's rights.
            if caller.account.is_none() || balancer.http.is_some() {
                caller.check_is_admin(
                    "give a service a balancer that the server itself would call",
                )?;
            }
            balancer
                .http
                .iter()
                .try_for_each(|url| url.parse::<crate::errands::Url>().map(drop))
                .map_err(Error::invalid)?;
        }
        let (submission, replicas) = (fit(spec.instance())?, spec.replicas());
        let mut deploy = spec.deploy.clone();
        deploy.overlap.get_or_insert(!(host.engine.runs_tasks_here() && spec.has_fixed_port()));
        Ok(ParentDefinition::Service(service::Definition {
            submission,
            replicas,
            deploy,
            balancer: spec.balancer,
        }))
    };
    let template = |spec: TemplateSpec| {
        refuse(&spec.job.name, spec.problems())?;
        let TemplateSpec { mut job, max_runs } = spec;
        let mut schedule = job.schedule.take();
        let own_zone = || jiff::tz::TimeZone::system().iana_name().unwrap_or("UTC").to_owned();
        schedule.iter_mut().for_each(|it| _ = it.time_zone.get_or_insert_with(own_zone));
        Ok(ParentDefinition::Template(template::Definition {
            submission: fit(job)?,
            schedule,
            max_runs,
        }))
    };
    let all =
        request.services.drain(..).map(service).chain(request.templates.drain(..).map(template));
    Ok(Admitted { owner: caller.name.clone(), all: all.collect::<Result<_, Error>>()? })
}

/// The caller's rights may be narrower than those with which the job was submitted.
pub fn check_retry(plan: &Plan, caller: &Caller, engine: &EngineConfig) -> Result<(), Error> {
    if caller.is_admin() { Ok(()) } else { admit(&mut plan.submission.clone(), caller, engine) }
}

fn admit(submission: &mut Submission, caller: &Caller, engine: &EngineConfig) -> Result<(), Error> {
    caller.check_queue(&submission.spec.queue())?;
    caller.check_needs(&engine.admit(submission)?, engine.default_namespace())
}

/// On a shared server, makes the job its submitter's.
fn hand_to_account(submission: &mut Submission, caller: &Caller, host: &Host) {
    let Some((account, users)) = caller.account.as_ref().zip(host.users()) else { return };
    submission.run_as = Some(account.run_as(&users));
}

/// What a job keeps of `captured`. On a shared server, nothing of root's environment stands in
/// for the submitter's.
fn environment(mut captured: Env, caller: &Caller, host: &Host) -> Environment {
    if let Some(account) = &caller.account
        && host.users().is_some()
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

fn home_of(caller: &Caller) -> String {
    let home = caller
        .account
        .as_ref()
        .map(|it| it.home.clone())
        .or_else(std::env::home_dir)
        .filter(|home| home.is_absolute());
    home.and_then(|home| home.into_os_string().into_string().ok()).unwrap_or_else(|| "/".into())
}

pub fn check_key(key: &Option<String>) -> Result<(), Error> {
    match key.as_ref().filter(|key| key.is_empty() || key.len() > LONGEST_KEY || key.contains('\0'))
    {
        Some(_) => {
            Err(Error::invalid(format!("key: must have 1 to {LONGEST_KEY} bytes, and no NUL")))
        }
        None => Ok(()),
    }
}

fn check_folder(folder: &Option<String>) -> Result<(), Error> {
    match folder.as_ref().filter(|it| !it.starts_with('/') || it.contains('\0')) {
        Some(_) => Err(Error::invalid("folder: must be an absolute path")),
        None => Ok(()),
    }
}

fn check_request(Submit { jobs, folder, env, key, .. }: &Submit) -> Result<(), Error> {
    check_folder(folder).and(check_key(key))?;
    let is_bad_variable =
        |(name, value): (&String, &String)| name.contains(['=', '\0']) || value.contains('\0');
    Err(Error::invalid(match () {
        () if jobs.is_empty() => "jobs: there is no job",
        () if env.iter().any(is_bad_variable) => {
            "env: a name cannot hold `=`, and neither it nor a value a NUL"
        }
        () => return Ok(()),
    }))
}

fn refuse(name: &Name, problems: Vec<Problem>) -> Result<(), Error> {
    let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
    if lines.is_empty() {
        Ok(())
    } else {
        Err(Error::invalid(format!("{name}: {}", lines.join("; "))))
    }
}

/// Checks the job, and spells out what its shorthands stand for.
fn prepare(mut spec: JobSpec) -> Result<JobSpec, Error> {
    let name = spec.name.clone();
    refuse(&name, validate(&spec))?;
    if spec.on_host
        || spec.framework.is_some()
        || spec.tasks.values().any(|it| it.framework.is_some())
    {
        spec.wire_frameworks();
        refuse(&name, spec.settle_on_host())?;
        refuse(&name, validate(&spec))?;
    }
    Ok(spec)
}
