//! The rules for a task's own fields.

use super::Checker;
use crate::{
    Bytes, Command, Each, Input, Item, Milli, Name, PathTemplate, Patterns, Role, TaskSpec,
    closest, limits, values::items::ITEM_VARIABLE,
};

impl Checker<'_> {
    pub(super) fn task(&mut self, name: &Name, task: &TaskSpec) {
        self.processes(task);
        self.task_rules(task);
        self.liveness(task);
        self.launch_settings(&task.env, &task.shell, &task.workdir, task.timeout);
        self.sweep(task);
        self.resources(task);
        self.memory_growth(task);
        self.outputs(&task.outputs);
        self.log(task);
        self.copies_for_processes(task);
        self.programs_fit(task);
        self.require(task.parallelism != Some(0), &["parallelism"], "must be at least 1");
        self.require(
            task.min_ready.is_none_or(|least| (1..=task.replica_count()).contains(&least.into())),
            &["min_ready"],
            "must be from 1 to the number of replicas",
        );
        let is_plain_array = task.role() == Role::Main && task.team.is_none() && !task.is_swept();
        self.require(
            is_plain_array || !self.job.is_resizable(),
            &["replicas"],
            "a job that can be resized has no sidecar, `finally` task, team or sweep",
        );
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

    fn outputs(&mut self, patterns: &[String]) {
        self.at_most(patterns.len() as u64, limits::LIST as u64, &["outputs"], "patterns");
        for pattern in patterns.iter().take(limits::LIST) {
            if self.valid_patterns.contains(pattern) {
                continue;
            }
            if let Err(fault) = Patterns::check(pattern) {
                return self.report(&["outputs"], fault.0);
            }
            self.valid_patterns.insert(pattern.clone());
        }
    }

    fn log(&mut self, task: &TaskSpec) {
        let Some(path) = &task.log else { return };
        self.at_most(path.len() as u64, limits::PATH_BYTES as u64, &["log"], "bytes");
        let names_file = !path.trim().is_empty() && !path.ends_with('/') && !path.contains('\0');
        self.require(names_file, &["log"], "must name a file");
        let is_logged = task.input != Some(Input::Terminal);
        self.require(is_logged, &["log"], "a terminal's output is not logged");
        if let Err(fault) = PathTemplate::parse(path) {
            self.report(&["log"], fault.0);
        }
    }

    fn sweep(&mut self, task: &TaskSpec) {
        let both = task.is_swept() && task.replicas.is_some();
        self.require(!both, &["replicas"], "`each` and `matrix` set the number of replicas");
        let has_replicas = task.replicas != Some(0) || self.job.is_resizable();
        self.require(has_replicas, &["replicas"], "must be at least 1");
        self.require(task.each != Some(Each::Items(Vec::new())), &["each"], "has no items");
        let counted_by = if task.matrix.is_empty() { "replicas" } else { "matrix" };
        self.at_most(task.replica_count(), limits::REPLICAS, &[counted_by], "replicas");
        for item in task.listed_items() {
            match item {
                Item::Text(text) => self.variable(ITEM_VARIABLE, text, &["each"]),
                Item::Variables(variables) => {
                    for (name, value) in variables {
                        self.variable(name, value, &["each"]);
                    }
                }
            }
        }
        for (name, values) in &task.matrix {
            self.require(!values.is_empty(), &["matrix", name], "has no values");
            // The name may be long, and is the same for all its values.
            let worst = values.iter().max_by_key(|value| (value.contains('\0'), value.len()));
            if let Some(value) = worst {
                self.variable(name, value, &["matrix", name]);
            }
        }
    }

    fn memory_growth(&mut self, task: &TaskSpec) {
        let Some(factor) = task.memory_growth else { return };
        let field = &["memory_growth"];
        self.require(factor > Milli::ONE, field, "must be more than 1, such as `2` or `1.5`");
        self.require(
            task.resources.memory.is_some(),
            field,
            "needs a `memory` under `resources` to start from",
        );
        self.require(
            task.memory_limit.is_none() && !task.is_from_manifest(),
            field,
            "raises the limit with the memory, so it cannot go with `memory_limit` or `kubernetes`",
        );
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
        // Any name is a resource, so a typo would otherwise ask for something that nobody has.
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
}
