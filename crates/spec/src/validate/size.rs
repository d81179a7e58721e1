//! The rules for sizes that multiply: a small job must not become a large one once it is used.

use std::collections::BTreeMap;

use super::Checker;
use crate::{
    Command, Env, Item, JsonSize, Probe, Process, TaskSpec, limits,
    values::{
        budget::{argument_cost, env_cost, variable_cost},
        items::ITEM_VARIABLE,
    },
};

/// The variables that a job gives to one process, without a copy of any.
struct Environment<'a> {
    /// The replica's parameters, which override the layers.
    parameters: &'a BTreeMap<&'a str, &'a str>,
    /// The `env` of the process, the task and the job. Each overrides those after it.
    layers: Vec<&'a Env>,
    /// What the variables take of [`limits::EXEC_BYTES`].
    cost: usize,
}

impl<'a> Environment<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.parameters.get(name).copied().or_else(|| self.get_from_layers(name))
    }

    fn get_from_layers(&self, name: &str) -> Option<&'a str> {
        self.layers.iter().find_map(|env| env.get(name)).map(String::as_str)
    }

    /// The job's `env` with a replica's parameters. `env_cost` is that of `env` alone.
    fn new(env: &'a Env, env_cost: usize, parameters: &'a BTreeMap<&'a str, &'a str>) -> Self {
        let mut cost = env_cost;
        for (name, value) in parameters {
            cost += variable_cost(name, value);
            cost -= env.get(*name).map_or(0, |hidden| variable_cost(name, hidden));
        }
        Self { parameters, layers: vec![env], cost }
    }

    /// The environment with one more layer on top, in time proportional to that layer alone.
    fn with(&self, env: &'a Env) -> Self {
        let mut cost = self.cost;
        for (name, value) in env {
            if !self.parameters.contains_key(name.as_str()) {
                cost += variable_cost(name, value);
                cost -= self.get_from_layers(name).map_or(0, |hidden| variable_cost(name, hidden));
            }
        }
        let layers = [&[env], &self.layers[..]].concat();
        Self { parameters: self.parameters, layers, cost }
    }
}

/// The parameters of the replica that has the largest item, and the longest value of each variable
/// of the matrix.
fn largest_parameters(task: &TaskSpec) -> BTreeMap<&str, &str> {
    let cost = |item: &&Item| match item {
        Item::Text(text) => variable_cost(ITEM_VARIABLE, text),
        Item::Variables(variables) => env_cost(variables),
    };
    let mut parameters = BTreeMap::new();
    match task.listed_items().iter().max_by_key(cost) {
        Some(Item::Text(text)) => parameters.extend([(ITEM_VARIABLE, text.as_str())]),
        Some(Item::Variables(variables)) => {
            parameters.extend(variables.iter().map(|(name, value)| (&**name, &**value)));
        }
        None => {}
    }
    for (name, values) in &task.matrix {
        if let Some(longest) = values.iter().max_by_key(|value| value.len()) {
            parameters.insert(name, longest);
        }
    }
    parameters
}

impl Checker<'_> {
    /// Reports the counts past which the other rules would themselves be slow.
    pub(super) fn is_small_enough_to_check(&mut self) -> bool {
        let job = self.job;
        let problems_before = self.problems.len();
        self.at_most(job.tasks.len() as u64, limits::TASKS as u64, &["tasks"], "tasks");
        let dependencies = job.tasks.values().map(|task| task.after.len() + task.after_any.len());
        let count: usize = dependencies.sum();
        let most = limits::DEPENDENCIES;
        if count > most {
            let message = format!(
                "{count} dependencies are more than the limit of {most}; where many tasks wait \
                 for many, put one task between them"
            );
            self.report(&["tasks"], message);
        }
        for (name, task) in &job.tasks {
            let field = ["tasks", name.as_str(), "matrix"];
            self.at_most(task.matrix.len() as u64, limits::LIST as u64, &field, "variables");
        }
        self.problems.len() == problems_before && !self.is_full()
    }

    /// Each of a task's processes gets a copy of what it takes from the task and the job.
    pub(super) fn copies_for_processes(&mut self, task: &TaskSpec) {
        let others = task.init.len() + task.processes.len();
        if others == 0 {
            return;
        }
        let mut shared = JsonSize::default();
        shared.add_value(&(&task.env, &task.mounts, &task.image, &task.workdir, &task.container));
        let bytes = (shared.bytes() + self.job_env_cost).saturating_mul(others);
        if bytes > limits::COPIED_BYTES {
            let message = format!(
                "what its {others} init steps and processes take from the task and the job adds up \
                 to more than the limit of {} MiB",
                limits::COPIED_BYTES >> 20
            );
            self.report(&[], message);
        }
    }

    /// Checks that Linux could start the task's programs, as far as the job says. References and
    /// the submitter's variables count as they are written.
    pub(super) fn programs_fit(&mut self, task: &TaskSpec) {
        let parameters = largest_parameters(task);
        let of_task =
            Environment::new(&self.job.env, self.job_env_cost, &parameters).with(&task.env);
        let shell = task.shell.as_deref().or(self.job.shell.as_deref()).unwrap_or("sh");
        if task.has_own_process() {
            self.program_fits(&task.run, shell, &of_task, &["run"]);
            self.words_fit(&task.args, &of_task, &["args"]);
        }
        self.probe_fits(task.ready.as_ref(), shell, &of_task, &["ready", "run"]);
        let live = task.live.as_ref().map(|live| &live.probe);
        self.probe_fits(live, shell, &of_task, &["live", "run"]);
        for (list, processes) in [("init", &task.init), ("processes", &task.processes)] {
            for (position, Process { run, args, env, ready, .. }) in processes.iter().enumerate() {
                let env = of_task.with(env);
                let position = position.to_string();
                self.program_fits(run, shell, &env, &[list, &position, "run"]);
                self.words_fit(args, &env, &[list, &position, "args"]);
                self.probe_fits(ready.as_ref(), shell, &env, &[list, &position, "ready", "run"]);
            }
        }
    }

    fn probe_fits(
        &mut self,
        probe: Option<&Probe>,
        shell: &str,
        env: &Environment,
        field: &[&str],
    ) {
        if let Some(Probe::Run(command)) = probe {
            self.program_fits(command, shell, env, field);
        }
    }

    fn program_fits(&mut self, run: &Command, shell: &str, env: &Environment, field: &[&str]) {
        match run {
            Command::Shell(text) => {
                let words = [shell, "-c", text].map(|word| argument_cost(word.len()));
                self.total_fits(env.cost + words.iter().sum::<usize>(), field);
            }
            // An image's own entry point still gets the variables.
            Command::Argv(words) if words.is_empty() => self.total_fits(env.cost, field),
            Command::Argv(words) => self.words_fit(words, env, field),
        }
    }

    fn words_fit(&mut self, words: &[String], env: &Environment, field: &[&str]) {
        if words.is_empty() {
            return;
        }
        let mut cost = env.cost;
        for word in words {
            match Command::expand_word(word, |name| env.get(name), |_| {}) {
                Ok(bytes) => cost += argument_cost(bytes),
                Err(error) => return self.report(field, error.to_string()),
            }
        }
        self.total_fits(cost, field);
    }

    fn total_fits(&mut self, cost: usize, field: &[&str]) {
        let things = "bytes of arguments and variables";
        self.at_most(cost as u64, limits::EXEC_BYTES as u64, field, things);
    }
}
