//! The rules that a job must meet, whichever way it arrived.

mod job;
mod order;
mod pod;
mod rules;
mod size;
mod task;
mod team;

use std::collections::HashSet;

use crate::{Command, Env, JobSpec, Name, Problem, Room, Span, exec, limits};

/// What is wrong with the job; nothing, if it can be run.
pub fn validate(job: &JobSpec) -> Vec<Problem> {
    let mut check = Checker {
        job,
        task: None,
        problems: Vec::new(),
        job_env_cost: size::env_cost(&job.env),
        valid_patterns: HashSet::new(),
    };
    check.job();
    if !check.is_small_enough_to_check() {
        return check.problems;
    }
    check.job_rules();
    check.job_pods();
    for (name, task) in &job.tasks {
        if check.full() {
            return check.problems;
        }
        check.task = Some(name);
        check.task(name, task);
    }
    check.cycle();
    check.gangs();
    check.team();
    check.servers();
    check.problems
}

/// The limits that a job file meets, for jobs that arrive together some other way. `env` is their
/// submitter's environment.
pub fn validate_request<'a>(
    jobs: impl Iterator<Item = &'a JobSpec>,
    env: &Env,
) -> Result<(), Problem> {
    let (mut count, mut tasks) = (0, 0);
    for job in jobs {
        count += 1;
        tasks += job.tasks.len();
    }
    if count > limits::JOBS || tasks > limits::TASKS_AT_ONCE {
        let (jobs, tasks) = (limits::JOBS, limits::TASKS_AT_ONCE);
        let message = format!("a request is over the limit of {jobs} jobs or {tasks} tasks");
        return Err(Problem::at("jobs", &message));
    }
    let room = Room::for_exec();
    for (name, value) in env {
        room.take_variable(name, value).map_err(|error| Problem::at("env", &error.to_string()))?;
    }
    Ok(())
}

struct Checker<'a> {
    job: &'a JobSpec,
    task: Option<&'a Name>,
    problems: Vec<Problem>,
    /// What the job's `env` takes of each process's [`limits::EXEC_BYTES`].
    job_env_cost: usize,
    /// Patterns of `outputs` that have been compiled, which is slow. Tasks often share them.
    valid_patterns: HashSet<String>,
}

impl Checker<'_> {
    fn full(&self) -> bool {
        self.problems.len() >= limits::PROBLEMS
    }

    fn report(&mut self, field: &[&str], message: impl Into<String>) {
        if !self.full() {
            let prefix = self.task.iter().flat_map(|name| ["tasks", name.as_str()]);
            self.problems.push(Problem::new(prefix.chain(field.iter().copied()), message));
        }
    }

    fn require(&mut self, holds: bool, field: &[&str], message: &str) {
        if !holds {
            self.report(field, message);
        }
    }

    fn at_most(&mut self, count: u64, limit: u64, field: &[&str], things: &str) {
        if count > limit {
            self.report(field, format!("{count} {things} are more than the limit of {limit}"));
        }
    }

    fn launch_settings(
        &mut self,
        env: &Env,
        shell: &Option<String>,
        workdir: &Option<String>,
        timeout: Option<Span>,
    ) {
        for (name, value) in env {
            self.variable(name, value, &["env", name]);
        }
        let has_open_quote = shell.as_deref().is_some_and(|line| shlex::split(line).is_none());
        self.require(!has_open_quote, &["shell"], "is not a command line: a quote is left open");
        for (field, text) in [("shell", shell), ("workdir", workdir)] {
            if let Some(text) = text {
                self.require(!text.trim().is_empty(), &[field], "cannot be empty");
                self.argument(text, &[field]);
            }
        }
        self.require(timeout != Some(Span::ZERO), &["timeout"], "must be more than zero");
    }

    fn command(&mut self, command: &Command, field: &[&str]) {
        let words = command.words();
        let present = words.first().is_some_and(|first| !first.trim().is_empty());
        self.require(present, field, "the command is empty");
        match command {
            Command::Shell(text) => self.argument(text, field),
            Command::Argv(words) => self.words(words, field),
        }
    }

    /// Their lengths depend on what `$(NAME)` stands for, and are checked with their process.
    fn words(&mut self, words: &[String], field: &[&str]) {
        for word in words {
            self.without_nul(word, field);
        }
    }

    fn without_nul(&mut self, text: &str, field: &[&str]) {
        self.require(!text.contains('\0'), field, "a program cannot be given a NUL character");
    }

    fn argument(&mut self, text: &str, field: &[&str]) {
        self.without_nul(text, field);
        self.at_most(text.len() as u64, limits::ARGUMENT_BYTES as u64, field, "bytes");
    }

    fn variable(&mut self, name: &str, value: &str, field: &[&str]) {
        let plain = !name.is_empty() && !name.contains(['=', '\0']);
        self.require(plain, field, "a variable's name cannot be empty or hold `=`");
        self.without_nul(value, field);
        if let Err(error) = exec::check_variable(name, value) {
            self.report(field, error.to_string());
        }
    }
}
