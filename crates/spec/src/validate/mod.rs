//! The rules that a job must meet, whichever way it arrived.

mod job;
mod order;
mod pod;
mod rules;
mod task;
mod team;

use crate::{Command, Env, JobSpec, Name, Problem, Span, limits};

/// What is wrong with the job; nothing, if it can be run.
pub fn validate(job: &JobSpec) -> Vec<Problem> {
    let mut check = Checker { job, task: None, problems: Vec::new() };
    check.job();
    check.job_rules();
    check.job_pods();
    if job.tasks.len() <= limits::TASKS {
        for (name, task) in &job.tasks {
            check.task = Some(name);
            check.task(name, task);
        }
        check.cycle();
        check.gangs();
        check.team();
        check.servers();
    }
    check.problems
}

struct Checker<'a> {
    job: &'a JobSpec,
    task: Option<&'a Name>,
    problems: Vec<Problem>,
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
        words.iter().for_each(|word| self.argument(word, field));
    }

    fn argument(&mut self, text: &str, field: &[&str]) {
        self.require(!text.contains('\0'), field, "a program cannot be given a NUL character");
        self.at_most(text.len() as u64, limits::ARGUMENT_BYTES as u64, field, "bytes");
    }

    fn variable(&mut self, name: &str, value: &str, field: &[&str]) {
        let plain = !name.is_empty() && !name.contains(['=', '\0']);
        self.require(plain, field, "a variable's name cannot be empty or hold `=`");
        self.argument(value, field);
    }
}
