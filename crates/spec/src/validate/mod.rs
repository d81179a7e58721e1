//! The rules that a job must meet, whichever way it arrived.

mod pod;
mod rules;
mod team;

use std::{collections::BTreeMap, fmt};

use crate::{
    Bytes, Command, Condition, Env, Graph, Item, JobSpec, Milli, Name, Role, Span, TaskSpec,
    closest, limits,
};

/// Keys and list positions from the top of a job down to a field.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Path(pub Vec<String>);

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {message}")]
pub struct Problem {
    pub path: Path,
    pub message: String,
}

impl Problem {
    /// `path` has dots between its parts.
    pub(crate) fn at(path: &str, message: &str) -> Self {
        Self { path: Path(path.split('.').map(Into::into).collect()), message: message.into() }
    }
}

/// More would bury the first, and looking for suggestions is not free.
const MOST_PROBLEMS: usize = 20;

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
        self.problems.len() >= MOST_PROBLEMS
    }

    fn report(&mut self, field: &[&str], message: impl Into<String>) {
        if !self.full() {
            let prefix = self.task.iter().flat_map(|name| ["tasks", name.as_str()]);
            let path = Path(prefix.chain(field.iter().copied()).map(str::to_owned).collect());
            self.problems.push(Problem { path, message: message.into() });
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

    fn job(&mut self) {
        let job = self.job;
        let named_like_id = job.name.looks_like_job_id();
        self.require(!named_like_id, &["name"], "a name of digits alone would look like a job id");
        let has_main = job.tasks.values().any(|task| task.role() == Role::Main);
        self.require(has_main, &["tasks"], "a job needs a task that is no sidecar or `finally`");
        self.at_most(job.tasks.len() as u64, limits::TASKS as u64, &["tasks"], "tasks");
        let replicas = job.tasks.values().map(TaskSpec::replica_count);
        let allowed = replicas.filter(|count| *count <= limits::REPLICAS).sum();
        self.at_most(allowed, limits::REPLICAS, &["tasks"], "replicas");
        self.require(job.max_failures != Some(0), &["max_failures"], "must be at least 1");
        self.launch_settings(&job.env, &job.shell, &job.workdir, job.timeout);
        let keeps_enough = job.log_limit.is_none_or(|limit| limit >= Bytes::MIB);
        self.require(keeps_enough, &["log_limit"], "must be at least 1Mi");
        if let Some(Err((field, fault))) = job.schedule.as_ref().map(crate::Calendar::of) {
            self.report(&["schedule", field], fault.0);
        }
        let applies = job.timeout.is_some() || !job.suspend_resets_timeout;
        self.require(applies, &["suspend_resets_timeout"], "has no effect without `timeout`");

        if let Some(key) = &job.supersede {
            self.require(!key.is_empty(), &["supersede"], "cannot be empty");
            self.at_most(key.len() as u64, limits::LABEL_BYTES as u64, &["supersede"], "bytes");
        }
        self.at_most(job.labels.len() as u64, limits::LABELS as u64, &["labels"], "labels");
        for (name, value) in &job.labels {
            let field = ["labels", name];
            let plain = !name.is_empty() && !name.contains(['=', ',']);
            self.require(plain, &field, "a label's name cannot be empty or hold `=` or `,`");
            let size = name.len().max(value.len());
            self.at_most(size as u64, limits::LABEL_BYTES as u64, &field, "bytes");
        }

        self.at_most(job.after.len() as u64, limits::JOBS_AWAITED as u64, &["after"], "jobs");
        for (other, condition) in &job.after {
            self.require(
                !condition.runs_alongside(),
                &["after", other.name().as_str()],
                "a job waits for another to have `succeeded`, `failed` or `ended`",
            );
        }
    }

    fn task(&mut self, name: &Name, task: &TaskSpec) {
        self.pod(task);
        self.task_rules(task);
        self.liveness(task);
        self.launch_settings(&task.env, &task.shell, &task.workdir, task.timeout);
        self.sweep(task);
        self.resources(task);
        if task.outputs.len() > limits::LIST {
            self.at_most(task.outputs.len() as u64, limits::LIST as u64, &["outputs"], "patterns");
        } else if let Err(fault) = crate::Patterns::new(&task.outputs) {
            self.report(&["outputs"], fault.0);
        }
        self.require(task.parallelism != Some(0), &["parallelism"], "must be at least 1");
        self.require(
            !(task.sidecar && task.finally),
            &["finally"],
            "a sidecar cannot be `finally`",
        );
        let retries_apply = task.retry_on.is_empty() || task.retries > 0;
        self.require(retries_apply, &["retry_on"], "has no effect without `retries`");
        let is_lone_command = self.job.tasks.len() == 1
            && task.replica_count() == 1
            && task.retries == 0
            && matches!(task.run, Command::Argv(_))
            && !task.is_pod();
        self.require(
            task.input.is_none() || is_lone_command,
            &["input"],
            "is for a job of one command, with one replica, no retries and no image",
        );
        self.dependencies(name, task, "after", &task.after);
        self.dependencies(name, task, "after_any", &task.after_any);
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

    fn sweep(&mut self, task: &TaskSpec) {
        let swept = task.each.is_some() || !task.matrix.is_empty();
        let both = swept && task.replicas.is_some();
        self.require(!both, &["replicas"], "`each` and `matrix` set the number of replicas");
        self.require(task.replicas != Some(0), &["replicas"], "must be at least 1");
        self.require(!task.each.as_ref().is_some_and(Vec::is_empty), &["each"], "has no items");
        let counted_by = if task.matrix.is_empty() { "replicas" } else { "matrix" };
        self.at_most(task.replica_count(), limits::REPLICAS, &[counted_by], "replicas");
        for item in task.each.iter().flatten() {
            match item {
                Item::Text(text) => self.argument(text, &["each"]),
                Item::Variables(variables) => {
                    variables
                        .iter()
                        .for_each(|(name, value)| self.variable(name, value, &["each"]));
                }
            }
        }
        for (name, values) in &task.matrix {
            self.require(!values.is_empty(), &["matrix", name], "has no values");
            values.iter().for_each(|value| self.variable(name, value, &["matrix", name]));
        }
    }

    fn resources(&mut self, task: &TaskSpec) {
        if let Some(memory) = task.resources.memory.filter(|memory| *memory < Bytes::MIB) {
            let hint = format!(
                "{} bytes are too few to run anything; add a unit, as in `512Mi`",
                memory.0
            );
            self.report(&["resources", "memory"], hint);
        }
        let gpu = task.resources.gpu.unwrap_or_default();
        self.require(
            gpu < Milli::ONE || gpu.0.is_multiple_of(Milli::ONE.0),
            &["resources", "gpu"],
            "must be a whole number of devices, or a fraction of one",
        );
        // Any name is a resource, so a slip would otherwise ask for something that nobody has.
        for name in task.resources.named.keys() {
            let meant = match name.as_str().to_lowercase().as_str() {
                "cpu" | "cpus" | "cores" => Some("cpu"),
                "gpu" | "gpus" => Some("gpu"),
                "mem" | "ram" => Some("memory"),
                other => closest(other, ["memory"]),
            };
            if let Some(meant) = meant {
                self.report(&["resources", name.as_str()], format!("did you mean `{meant}`?"));
            }
        }
    }

    fn dependencies(
        &mut self,
        name: &Name,
        task: &TaskSpec,
        field: &str,
        conditions: &BTreeMap<Name, Condition>,
    ) {
        for (needed, &condition) in conditions {
            if self.full() {
                return;
            }
            let fault = match self.job.tasks.get(needed) {
                None => match closest(needed.as_str(), self.job.tasks.keys().map(Name::as_str)) {
                    Some(meant) => format!("there is no task `{needed}`; did you mean `{meant}`?"),
                    None => format!("there is no task `{needed}`"),
                },
                Some(_) if needed == name => "a task cannot wait for itself".to_owned(),
                Some(other) => match impossible(task, other, condition) {
                    Some(why) => format!("cannot wait for `{needed}` to have {condition}: {why}"),
                    None => continue,
                },
            };
            self.report(&[field, needed.as_str()], fault);
        }
    }

    fn servers(&mut self) {
        let tasks = &self.job.tasks;
        let conditions = tasks.values().flat_map(|task| task.after.iter().chain(&task.after_any));
        let awaited: std::collections::BTreeSet<_> =
            conditions.filter(|(_, it)| it.runs_alongside()).map(|(name, _)| name).collect();
        let servers = tasks.iter().filter(|(name, task)| task.sidecar || awaited.contains(name));
        let replicas =
            servers.fold(0, |sum: u64, (_, task)| sum.saturating_add(task.replica_count()));
        self.task = None;
        self.at_most(
            replicas,
            limits::TOGETHER,
            &["tasks"],
            "replicas of sidecars and other servers",
        );
    }

    fn gangs(&mut self) {
        let mut named: BTreeMap<&Name, (&Name, &TaskSpec, u64)> = BTreeMap::new();
        for (name, task) in &self.job.tasks {
            let Some(gang) = &task.gang else { continue };
            self.task = Some(name);
            let mut size = task.replica_count();
            let least = gang.min.map_or(size, u64::from);
            self.require(
                (1..=size).contains(&least),
                &["gang", "min"],
                "must be from 1 to the number of replicas",
            );
            let allowed = task.parallelism.is_none_or(|most| u64::from(most) >= least);
            self.require(allowed, &["parallelism"], "is less than the gang needs to start");
            self.require(
                task.role() == Role::Main,
                &["gang"],
                "a sidecar or `finally` task cannot be in a gang",
            );
            if let Some(gang) = &gang.name {
                let (first_name, first, total) = named.entry(gang).or_insert((name, task, 0));
                *total = total.saturating_add(size);
                size = *total;
                if (&first.after, &first.after_any) != (&task.after, &task.after_any) {
                    self.report(
                        &["gang"],
                        format!(
                            "it starts together with `{first_name}`, so it needs the same `after`"
                        ),
                    );
                }
            }
            self.at_most(size, limits::TOGETHER, &["gang"], "replicas");
        }
    }

    fn cycle(&mut self) {
        let Some(cycle) = Graph::of(self.job).cycle().filter(|cycle| cycle.len() > 1) else {
            return;
        };
        let tasks = &self.job.tasks;
        let named =
            cycle.iter().filter_map(|task| tasks.get_index(task.at())).map(|(name, _)| name);
        let names: Vec<_> = named.take(10).collect();
        let mut chain: Vec<_> = names.iter().map(|name| name.as_str()).collect();
        chain.extend((cycle.len() > names.len()).then_some("..."));
        chain.push(chain[0]);
        self.task = Some(names[0]);
        let field =
            if tasks[names[0]].after.contains_key(names[1]) { "after" } else { "after_any" };
        let message = format!("these tasks wait for each other: {}", chain.join(" -> "));
        self.report(&[field, names[1].as_str()], message);
    }
}

/// Why `task` would wait for ever, or to no purpose, for `other` to meet `condition`.
fn impossible(task: &TaskSpec, other: &TaskSpec, condition: Condition) -> Option<&'static str> {
    let throttled = other.parallelism.is_some_and(|most| u64::from(most) < other.replica_count());
    match (task.role(), other.role(), condition.runs_alongside()) {
        (Role::Finally, Role::Finally, false) => None,
        (Role::Finally, Role::Finally, true) => {
            Some("`finally` tasks wait only for each other's end")
        }
        (Role::Finally, ..) => {
            Some("a `finally` task runs after all the rest, whatever the verdict")
        }
        (_, Role::Finally, _) => Some("it is `finally`, so it runs after all the rest"),
        (_, Role::Sidecar, false) => Some("a sidecar runs until the rest have ended; use `ready`"),
        (.., true) if throttled => Some("its `parallelism` keeps some replicas from starting"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(tasks: &str) -> Vec<String> {
        let job = serde_json::from_str(&format!(r#"{{"name": "j", "tasks": {tasks}}}"#)).unwrap();
        validate(&job).iter().map(Problem::to_string).collect()
    }

    #[test]
    fn a_misspelt_dependency_gets_a_suggestion() {
        assert_eq!(
            problems(r#"{"build": {"run": "x"}, "b": {"run": "x", "after": {"biuld": "ended"}}}"#),
            ["tasks.b.after.biuld: there is no task `biuld`; did you mean `build`?"]
        );
    }

    #[test]
    fn a_cycle_is_spelt_out_without_the_tasks_behind_it() {
        assert_eq!(
            problems(
                r#"{"z": {"run": "x", "after": {"a": "ended"}},
                    "a": {"run": "x", "after": {"b": "ended"}},
                    "b": {"run": "x", "after_any": {"a": "ready"}}}"#
            ),
            ["tasks.a.after.b: these tasks wait for each other: a -> b -> a"]
        );
    }

    #[test]
    fn waiting_for_a_sidecar_to_end_is_refused() {
        let found = problems(
            r#"{"s": {"run": "x", "sidecar": true}, "m": {"run": "x", "after": {"s": "ended"}}}"#,
        );
        assert!(found[0].starts_with("tasks.m.after.s: cannot wait for `s`"), "{found:?}");
    }
}
