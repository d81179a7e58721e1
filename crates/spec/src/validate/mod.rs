//! The rules that a job, a service, a template or a queue must meet, whichever way it arrived.

mod checker;
mod dependencies;
mod frameworks;
mod job;
mod parents;
mod pipelines;
mod policies;
mod processes;
mod queue;
mod size;
mod task;
mod team;

use self::checker::Checker;
use crate::{ByteBudget, Env, JobSpec, Problem, limits};

/// What is wrong with the job; nothing, if it can be run.
pub fn validate(job: &JobSpec) -> Vec<Problem> {
    let mut check = Checker::new(job);
    check.job();
    if !check.is_small_enough_to_check() {
        return check.problems;
    }
    check.job_rules();
    check.ports_and_files();
    check.frameworks();
    for (name, task) in &job.tasks {
        if check.is_full() {
            return check.problems;
        }
        check.task = Some(name);
        check.task(name, task);
    }
    check.cycle();
    check.pipelines();
    check.gangs();
    check.team();
    check.helpers();
    check.problems
}

/// What is wrong with the job's `labels`, `concurrency`, `after` and `after_any`, which an update
/// can change. Nothing else is looked at.
pub fn validate_settings(job: &JobSpec) -> Vec<Problem> {
    let mut check = Checker::new(job);
    check.settings();
    check.problems
}

/// Applies the limits of a job file to jobs that arrive together some other way. `env` is their
/// submitter's environment.
pub fn validate_request<'a>(
    jobs: impl Iterator<Item = &'a JobSpec>,
    env: &Env,
) -> Result<(), Problem> {
    let mut count = 0;
    let mut tasks = 0;
    for job in jobs {
        count += 1;
        tasks += job.tasks.len();
    }
    if count > limits::JOBS || tasks > limits::TASKS_AT_ONCE {
        let message = format!(
            "a request is over the limit of {} jobs or {} tasks",
            limits::JOBS,
            limits::TASKS_AT_ONCE
        );
        return Err(Problem::at("jobs", &message));
    }
    let budget = ByteBudget::for_exec();
    for (name, value) in env {
        budget
            .take_variable(name, value)
            .map_err(|error| Problem::at("env", &error.to_string()))?;
    }
    Ok(())
}
