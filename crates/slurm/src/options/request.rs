//! What `sbatch`, `srun` or `salloc` has been asked for.

use std::time::Duration;

use ganger_spec::JobId;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::{
    getopt::Given,
    script::Script,
    shape::{Memory, Shape},
    tables::{Submitter, is_refused},
};
use crate::{
    error::{Error, Result, verdict},
    values::{
        ArraySpec, Dependencies, Export, FileName, Gres, MOST_ELEMENTS, Mebibytes, Signal, Tense,
        TimeLimit, Warning, hosts, number, parse_date, parse_gpu_count,
    },
};

/// The most tasks or CPUs that an option may ask for.
const MOST_TASKS: u32 = 65_536;

/// The options of one command, from all their sources. Whatever is applied later wins.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub name: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    pub comment: Option<String>,
    pub folder: Option<String>,
    pub shape: Shape,
    pub time_limit: Option<TimeLimit>,
    pub warning: Option<Warning>,
    pub begin: Option<Timestamp>,
    pub dependencies: Dependencies,
    pub array: Option<ArraySpec>,
    pub priority: Option<i32>,
    pub is_held: bool,
    pub refuses_requeue: bool,
    pub files: Files,
    pub export: Export,
    pub gpu_binding: Option<GpuBinding>,
    pub step: StepOptions,
    pub wrap: Option<String>,
    pub is_parsable: bool,
    pub is_quiet: bool,
    pub is_test: bool,
    pub waits: bool,
    /// How long to wait for resources before giving up.
    pub immediate: Option<Duration>,
    /// `salloc` runs no command, and leaves the allocation until it is cancelled.
    pub has_no_shell: bool,
    /// What `salloc` sends its command if the allocation ends first.
    pub kill_signal: Option<Signal>,
    /// The options that were accepted, and mean nothing here.
    pub ignored: Vec<&'static str>,
    /// The first `#SBATCH` line that follows a command.
    pub late_directive: Option<usize>,
}

/// Where the standard streams go.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<FileName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<FileName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<FileName>,
    pub appends: bool,
}

impl Files {
    /// The file for a script's output, which is also that for its errors unless they have their own.
    pub fn script_output(&self, is_element: bool) -> FileName {
        let default = if is_element { "slurm-%A_%a.out" } else { "slurm-%j.out" };
        self.output.clone().unwrap_or_else(|| FileName(default.into()))
    }
}

/// Which of a step's GPUs each task sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GpuBinding {
    All,
    GpusPerTask(u32),
    TasksPerGpu(u32),
}

/// The options that only `srun` has.
#[derive(Debug, Clone, Default)]
pub struct StepOptions {
    pub job: Option<JobId>,
    /// The first of the job's nodes to use.
    pub first_node: Option<u32>,
    pub is_exact: bool,
    pub is_whole: bool,
    pub overlaps: bool,
    pub labels: bool,
    pub is_unbuffered: bool,
    pub has_terminal: bool,
    pub kills_on_failure: bool,
    /// How long the other tasks may go on once one has exited.
    pub wait: Option<Duration>,
    /// The tasks keep the job's numbers of tasks and nodes.
    pub preserves_env: bool,
}

impl Request {
    /// The variables' options, and over those the command line's.
    pub fn read(submitter: Submitter, command_line: &[Given]) -> Result<Self> {
        let mut request = Self::default();
        request.apply(submitter, &submitter.given_by_variables())?;
        request.apply(submitter, command_line)?;
        let is_typed = |name| command_line.iter().any(|given| given.name == name);
        // A step that says where its tasks go does not have as many as its job.
        if request.shape.tasks_per_node.is_some()
            && !is_typed("ntasks")
            && ["ntasks-per-node", "nodes", "nodelist"].into_iter().any(is_typed)
        {
            request.shape.tasks = None;
        }
        Ok(request)
    }

    /// The same, over a script's directives.
    pub fn read_with(script: &Script, command_line: &[Given]) -> Result<Self> {
        let mut request = Self { late_directive: script.first_late_directive(), ..Self::default() };
        let directives = script.directives()?;
        for directive in &directives {
            let at_line = |cause| Error::Directive { line: directive.line, cause: Box::new(cause) };
            request.apply(Submitter::Sbatch, &directive.options).map_err(at_line)?;
        }
        check_one_kind_of_memory(directives.iter().flat_map(|directive| &directive.options))?;
        request.apply(Submitter::Sbatch, &Submitter::Sbatch.given_by_variables())?;
        request.apply(Submitter::Sbatch, command_line)?;
        Ok(request)
    }

    fn apply(&mut self, submitter: Submitter, options: &[Given]) -> Result<()> {
        check_one_kind_of_memory(options.iter())?;
        for Given { name, value } in options {
            if is_refused(name) {
                return Err(unsupported(name, None));
            }
            let is_known = self.set_shape(name, value)?
                || (submitter == Submitter::Srun && self.step.set(name, value)?)
                || self.set_other(name, value)?;
            if !is_known {
                self.ignore(name);
            }
        }
        Ok(())
    }

    fn ignore(&mut self, name: &'static str) {
        if !self.ignored.contains(&name) {
            self.ignored.push(name);
        }
    }

    /// Returns whether the option is one of those that make up the [`Shape`].
    fn set_shape(&mut self, name: &str, value: &str) -> Result<bool> {
        let size = || Mebibytes::parse(value).ok_or_else(|| invalid(name));
        let host_list = || hosts::expand(value).ok_or_else(|| invalid(name));
        match name {
            "nodes" => self.shape.nodes = Some(least_nodes(value)?),
            "ntasks" => self.shape.tasks = Some(positive(name, value)?),
            "ntasks-per-node" => self.shape.tasks_per_node = Some(positive(name, value)?),
            "ntasks-per-gpu" => self.shape.tasks_per_gpu = Some(positive(name, value)?),
            "cpus-per-task" => self.shape.cpus_per_task = Some(positive(name, value)?),
            "cpus-per-gpu" => self.shape.cpus_per_gpu = Some(positive(name, value)?),
            "mincpus" => self.shape.least_cpus = Some(positive(name, value)?),
            "mem" => self.shape.memory = Some(Memory::PerNode(size()?)),
            "mem-per-cpu" => self.shape.memory = Some(Memory::PerCpu(size()?)),
            "mem-per-gpu" => self.shape.memory = Some(Memory::PerGpu(size()?)),
            "gpus" => self.shape.gpus = Some(self.gpu_count(name, value)?),
            "gpus-per-node" => self.shape.gpus_per_node = Some(self.gpu_count(name, value)?),
            "gpus-per-task" => self.shape.gpus_per_task = Some(self.gpu_count(name, value)?),
            "gres" => {
                let list = Gres::parse_list(value).ok_or_else(|| Error::failed(verdict::GRES))?;
                self.note_models(&list);
                self.shape.gres = Some(list);
            }
            "licenses" => {
                self.shape.licenses = Gres::parse_list(value).ok_or_else(|| invalid(name))?
            }
            "exclusive" => match value {
                "" | "exclusive" => self.shape.is_exclusive = true,
                "user" | "mcs" | "topo" => self.ignore("exclusive=WHOM"),
                _ => return Err(invalid(name)),
            },
            "overcommit" => self.shape.overcommits = true,
            "nodelist" => self.shape.required_hosts = host_list()?,
            "exclude" => self.shape.excluded_hosts = host_list()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn gpu_count(&mut self, name: &str, value: &str) -> Result<u32> {
        let list = parse_gpu_count(value).ok_or_else(|| invalid(name))?;
        self.note_models(&list);
        Ok(list.iter().map(|gres| gres.count).fold(0, u32::saturating_add))
    }

    fn note_models(&mut self, list: &[Gres]) {
        if list.iter().any(|gres| gres.model.is_some()) {
            self.ignore("gres=NAME:TYPE");
        }
    }

    /// Returns whether the option means anything here.
    fn set_other(&mut self, name: &str, value: &str) -> Result<bool> {
        let text = || Some(value.to_owned()).filter(|text| !text.is_empty());
        match name {
            "job-name" => self.name = text(),
            "partition" => self.partition = text(),
            "comment" => self.comment = text(),
            "chdir" => self.folder = text(),
            "account" => {
                // The account is only shown.
                self.account = text();
                return Ok(false);
            }
            "time" => self.time_limit = Some(TimeLimit::parse(value).ok_or_else(|| invalid(name))?),
            "signal" => self.warning = Some(Warning::parse(value).ok_or_else(|| invalid(name))?),
            "begin" => {
                let begin = parse_date(value, Tense::Future, &ZonedDateTime::now());
                self.begin = Some(begin.ok_or_else(|| invalid(name))?);
            }
            "dependency" => {
                self.dependencies = Dependencies::parse(value).ok_or_else(|| {
                    let cause = format!("`{value}` is no dependency, such as afterok:ID");
                    Error::refused(verdict::DEPENDENCY, cause)
                })?;
            }
            "kill-on-invalid-dep" => match value.to_ascii_lowercase().as_str() {
                "yes" => {}
                "no" => return Ok(false),
                _ => return Err(invalid(name)),
            },
            "array" => {
                self.array = Some(ArraySpec::parse(value).ok_or_else(|| {
                    let forms = "0-15, 1,3,8-9 or 0-15:4%2";
                    let cause =
                        format!("an array has up to {MOST_ELEMENTS} indexes, as in {forms}");
                    Error::refused(verdict::ARRAY, cause)
                })?);
            }
            "nice" if value.is_empty() => self.priority = Some(-100),
            "nice" => self.priority = Some(signed(name, value)?.saturating_neg()),
            "priority" => self.priority = Some(signed(name, value)?),
            "hold" => self.is_held = true,
            "requeue" => self.refuses_requeue = false,
            "no-requeue" => self.refuses_requeue = true,
            "input" => self.files.input = text().map(FileName),
            "output" => self.files.output = text().map(FileName),
            "error" => self.files.error = text().map(FileName),
            "open-mode" => match value.chars().next() {
                Some('a' | 'A') => self.files.appends = true,
                Some('t' | 'T') => self.files.appends = false,
                _ => return Err(invalid(name)),
            },
            "export" => self.export = Export::parse(value).ok_or_else(|| invalid(name))?,
            "gpu-bind" => match GpuBinding::parse(value)? {
                Some(binding) => self.gpu_binding = Some(binding),
                None => return Ok(false),
            },
            "wrap" => self.wrap = Some(value.into()),
            "parsable" => self.is_parsable = true,
            "quiet" => self.is_quiet = true,
            "test-only" => self.is_test = true,
            "wait" => self.waits = true,
            "immediate" if value.is_empty() => self.immediate = Some(Duration::ZERO),
            "immediate" => self.immediate = Some(seconds(name, value)?),
            "no-shell" => self.has_no_shell = true,
            "kill-command" if value.is_empty() => self.kill_signal = Some(Signal::TERM),
            "kill-command" => {
                self.kill_signal = Some(Signal::parse(value).ok_or_else(|| invalid(name))?);
            }
            "verbose" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl StepOptions {
    /// Returns whether the option is one of these.
    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "jobid" => self.job = Some(value.parse().map_err(|_| invalid(name))?),
            "relative" => self.first_node = Some(number(value).ok_or_else(|| invalid(name))?),
            "exact" => self.is_exact = true,
            "whole" => self.is_whole = true,
            "overlap" => self.overlaps = true,
            "label" => self.labels = true,
            "unbuffered" => self.is_unbuffered = true,
            "pty" => self.has_terminal = true,
            "preserve-env" => self.preserves_env = true,
            "kill-on-bad-exit" => self.kills_on_failure = value != "0",
            "wait" => self.wait = Some(seconds(name, value)?).filter(|wait| !wait.is_zero()),
            // A step's tasks are not bound to cores, and the job's script is not to hear of that
            // each time that it runs one.
            "cpu-bind" => {}
            "mpi" if value == "none" => {}
            "mpi" => return Err(unsupported(name, Some("start the ranks with mpirun"))),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl GpuBinding {
    /// `None` if the binding is only about which GPUs are nearest.
    fn parse(text: &str) -> Result<Option<Self>> {
        const NAME: &str = "gpu-bind";
        let text = text.strip_prefix("verbose,").unwrap_or(text);
        Ok(match text.split_once(':').unwrap_or((text, "")) {
            ("none", _) => Some(Self::All),
            ("closest" | "verbose", _) => None,
            ("per_task", count) => Some(Self::GpusPerTask(positive(NAME, count)?)),
            ("single", count) => Some(Self::TasksPerGpu(positive(NAME, count)?)),
            _ => return Err(unsupported(NAME, Some("use none, per_task:N or single:N"))),
        })
    }

    pub fn text(self) -> String {
        match self {
            Self::All => "none".into(),
            Self::GpusPerTask(count) => format!("per_task:{count}"),
            Self::TasksPerGpu(count) => format!("single:{count}"),
        }
    }
}

/// One source of options may state memory in only one way, though a later source may use another.
fn check_one_kind_of_memory<'a>(options: impl Iterator<Item = &'a Given>) -> Result<()> {
    let mut last = None;
    for given in options.filter(|given| matches!(given.name, "mem" | "mem-per-cpu" | "mem-per-gpu"))
    {
        if last.replace(given.name).is_some_and(|before| before != given.name) {
            return Err(Error::failed(
                "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.",
            ));
        }
    }
    Ok(())
}

/// Reads `MIN[-MAX]`.
fn least_nodes(text: &str) -> Result<u32> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    match (number::<u32>(least), number::<u32>(most)) {
        (Some(0), Some(_)) => Err(Error::refused(verdict::NODE_COUNT, "a job needs a node")),
        (Some(least), Some(most)) if least <= most => Ok(least),
        (Some(least), Some(most)) => Err(Error::usage(format!(
            "Maximum node count {most} is less than minimum node count {least}"
        ))),
        _ => Err(Error::usage(format!("\"{text}\" is not a valid node count"))),
    }
}

fn positive(name: &str, value: &str) -> Result<u32> {
    number(value.trim())
        .filter(|count| (1..=MOST_TASKS).contains(count))
        .ok_or_else(|| Error::failed(format!("Invalid numeric value \"{value}\" for --{name}.")))
}

fn signed(name: &str, value: &str) -> Result<i32> {
    value.parse().map_err(|_| invalid(name))
}

fn seconds(name: &str, value: &str) -> Result<Duration> {
    number::<u32>(value).map(|count| Duration::from_secs(count.into())).ok_or_else(|| invalid(name))
}

fn invalid(name: &str) -> Error {
    Error::usage(format!("Invalid --{name} specification"))
}

fn unsupported(name: &str, advice: Option<&str>) -> Error {
    let advice = advice.unwrap_or("the job would do something else without it");
    Error::failed(format!("--{name} is not supported: {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_that_is_listed_as_honoured_has_a_meaning() {
        for submitter in [Submitter::Sbatch, Submitter::Srun, Submitter::Salloc] {
            for spelling in submitter.honoured().spellings() {
                let name = spelling.split_once("--").unwrap().1.split(['[', '=']).next().unwrap();
                let name: &'static str = name.to_owned().leak();
                let mut request = Request::default();
                let _ = request.apply(submitter, &[Given { name, value: "yes".into() }]);
                let is_elsewhere = matches!(name, "help" | "usage" | "version" | "account");
                assert_eq!(request.ignored.is_empty(), !is_elsewhere, "{name}");
            }
        }
    }
}
