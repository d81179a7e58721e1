//! What the rules for a job share: collecting problems, and checking text that a program is given.

use std::collections::HashSet;

use crate::{
    Command, Env, JobSpec, Name, Problem, Span, limits,
    values::budget::{check_variable, env_cost},
};

/// One job while it is validated. Each file of rules adds methods that report to it, and it keeps
/// at most [`limits::PROBLEMS`] problems.
pub(super) struct Checker<'a> {
    pub job: &'a JobSpec,
    /// The task being checked, whose path goes before each field that is reported.
    pub task: Option<&'a Name>,
    pub problems: Vec<Problem>,
    /// What the job's `env` takes of each process's [`limits::EXEC_BYTES`].
    pub job_env_cost: usize,
    /// Patterns of `outputs` that have been compiled, which is slow. Tasks often share them.
    pub valid_patterns: HashSet<String>,
}

impl<'a> Checker<'a> {
    pub fn new(job: &'a JobSpec) -> Self {
        Self {
            job,
            task: None,
            problems: Vec::new(),
            job_env_cost: env_cost(&job.env),
            valid_patterns: HashSet::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.problems.len() >= limits::PROBLEMS
    }

    pub fn report(&mut self, field: &[&str], message: impl Into<String>) {
        if self.is_full() {
            return;
        }
        let prefix = match self.task {
            Some(name) => &["tasks", name.as_str()][..],
            None => &[],
        };
        self.problems.push(Problem::new(prefix.iter().chain(field).copied(), message));
    }

    pub fn require(&mut self, holds: bool, field: &[&str], message: &str) {
        if !holds {
            self.report(field, message);
        }
    }

    pub fn at_most(&mut self, count: u64, limit: u64, field: &[&str], things: &str) {
        if count > limit {
            self.report(field, format!("{count} {things} are more than the limit of {limit}"));
        }
    }

    /// Checks the settings that a job and a task both have.
    pub fn launch_settings(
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

    pub fn command(&mut self, command: &Command, field: &[&str]) {
        let words = command.words();
        let present = words.first().is_some_and(|first| !first.trim().is_empty());
        self.require(present, field, "the command is empty");
        match command {
            Command::Shell(text) => self.argument(text, field),
            Command::Argv(words) => self.words(words, field),
        }
    }

    /// Checks the words of a list. Their lengths depend on what `$(NAME)` stands for, and are
    /// checked with their process.
    pub fn words(&mut self, words: &[String], field: &[&str]) {
        for word in words {
            self.without_nul(word, field);
        }
    }

    pub fn without_nul(&mut self, text: &str, field: &[&str]) {
        self.require(!text.contains('\0'), field, "a program cannot be given a NUL character");
    }

    pub fn argument(&mut self, text: &str, field: &[&str]) {
        self.without_nul(text, field);
        self.at_most(text.len() as u64, limits::ARGUMENT_BYTES as u64, field, "bytes");
    }

    pub fn variable(&mut self, name: &str, value: &str, field: &[&str]) {
        let plain = !name.is_empty() && !name.contains(['=', '\0']);
        self.require(plain, field, "a variable's name cannot be empty or hold `=`");
        self.without_nul(value, field);
        if let Err(error) = check_variable(name, value) {
            self.report(field, error.to_string());
        }
    }
}
