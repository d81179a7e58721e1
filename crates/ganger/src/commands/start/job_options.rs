//! The options of `run` and `submit` that shape a job and its one task.

use std::path::PathBuf;

use ganger_jobfile::{ReadOptions, Sheet};
use ganger_spec::{
    Bytes, Command, Concurrency, Each, Gang, Item, JobCondition, JobRef, JobSpec, Milli, Name,
    Resources, Span, TaskSpec,
};
use jiff::Timestamp;

use crate::{
    args::{awaited_job, concurrency, named_resource, pair, start_time},
    error::Result,
    output::out,
    submission::files::print_notes,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Job options (these override a FILE)")]
pub struct JobOptions {
    /// The job's name [default: the file's or the program's]
    #[arg(long)]
    pub name: Option<Name>,
    /// The queue to wait in [default: default]
    #[arg(long)]
    queue: Option<Name>,
    /// Higher goes first within the queue [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Stop the job this long after its first launch, such as 90s or 1h30m
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Stop each attempt of a task this long after its start
    #[arg(long, value_name = "DURATION")]
    task_timeout: Option<Span>,
    /// Keep the finished job and its logs this long [default: 7d]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    /// Start no sooner than this: 2027-03-14T09:00, 09:00, or a delay such as 90m
    #[arg(long, value_name = "TIME", value_parser = start_time)]
    at: Option<Timestamp>,
    /// Start once another job has succeeded, or is `:failed`, `:unsuccessful`, `:ended` or `:dequeued`
    #[arg(long, value_name = "JOB[:CONDITION]", value_parser = awaited_job)]
    after: Vec<(JobRef, JobCondition)>,
    /// Like --after, but any one of these jobs is enough
    #[arg(long, value_name = "JOB[:CONDITION]", value_parser = awaited_job)]
    after_any: Vec<(JobRef, JobCondition)>,
    /// Run at most N of your jobs with this key at once, oldest first [default N: 1]
    #[arg(long, value_name = "KEY[=N]", value_parser = concurrency)]
    concurrency: Option<Concurrency>,
    /// Set an environment variable, whatever the tasks set
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String, String>)]
    env: Vec<(String, String)>,
    /// Label the job, for `ls --label`
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String, String>)]
    label: Vec<(String, String)>,
    /// Stop the job once this many replicas have failed
    #[arg(long, value_name = "N")]
    max_failures: Option<u32>,
    /// Run in this folder [default: the current one]
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// Run in a copy of this folder as it is now, less what git ignores, or as a commit has it
    #[arg(long, value_name = "REV", num_args = 0..=1, require_equals = true)]
    pub snapshot: Option<Option<String>>,
    /// Cancel your earlier jobs that have this key
    #[arg(long, value_name = "KEY")]
    supersede: Option<String>,
    /// Run this shell command when the job has ended, with $GANGER_VERDICT and $GANGER_REASON
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    /// Do not pass this environment on to tasks
    #[arg(long)]
    no_capture_env: bool,
    /// Ignore images, and run the commands as plain processes on this machine
    #[arg(long)]
    on_host: bool,
    /// Scale requests down until the job fits one machine
    #[arg(long)]
    pub shrink: bool,
}

impl JobOptions {
    pub fn apply_to(&self, job: &mut JobSpec) {
        if let Some(name) = &self.name {
            job.name = name.clone();
        }
        job.queue = self.queue.clone().or(job.queue.take());
        job.priority = self.priority.or(job.priority);
        job.timeout = self.timeout.or(job.timeout);
        if let Some(timeout) = self.task_timeout {
            job.override_task_timeout(timeout);
        }
        job.ttl = self.ttl.or(job.ttl);
        job.at = self.at.or(job.at);
        job.max_failures = self.max_failures.or(job.max_failures);
        if let Some(folder) = &self.workdir {
            job.override_workdir(folder);
        }
        if self.no_capture_env {
            job.capture_env = Some(false);
        }
        job.supersede = self.supersede.clone().or(job.supersede.take());
        job.notify = self.notify.clone().map(Command::Shell).or(job.notify.take());
        job.on_host |= self.on_host;
        job.after.extend(self.after.iter().cloned());
        job.after_any.extend(self.after_any.iter().cloned());
        job.concurrency = self.concurrency.clone().or(job.concurrency.take());
        job.override_env(&self.env.iter().cloned().collect());
        job.labels.extend(self.label.iter().cloned());
    }

    /// Some options bear on how manifests are translated.
    pub fn add_to(&self, setting: ReadOptions) -> ReadOptions {
        ReadOptions {
            on_host: self.on_host,
            overrides: self.env.iter().cloned().collect(),
            ..setting
        }
    }

    /// A task has settings of its own that look like the job's, and that no option replaces.
    pub fn warn_of_what_still_holds(&self, job: &JobSpec) {
        if let Some(given) = self.timeout
            && self.task_timeout.is_none()
            && let Some((task, own)) = first_shorter_timeout(job, given)
        {
            out::warn(format_args!(
                "--timeout is for the whole of {}; each attempt of {task} still has its own {own}",
                job.name
            ));
        }
        let ignores_workdir = |task: &TaskSpec| task.has_image() && task.outputs.is_empty();
        let is_unused =
            !job.on_host && self.snapshot.is_none() && job.tasks.values().all(ignores_workdir);
        if self.workdir.is_some() && job.workdir.is_some() && is_unused {
            out::warn(format_args!("--workdir does not move the containers of {}", job.name));
        }
    }
}

fn first_shorter_timeout(job: &JobSpec, given: Span) -> Option<(&Name, Span)> {
    let tasks = job.tasks.iter().filter(|(_, task)| !task.finally);
    tasks.filter_map(|(name, task)| Some((name, task.timeout?))).find(|(_, own)| *own < given)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Task options (only with -- CMD)")]
pub struct TaskOptions {
    /// Run in a container of this image
    #[arg(long, conflicts_with = "file")]
    image: Option<String>,
    /// Run this many copies, each with its own $GANGER_INDEX
    #[arg(long, value_name = "N", conflicts_with = "file")]
    replicas: Option<u32>,
    /// Run a copy for each line of a file (- is standard input), given as $GANGER_ITEM
    #[arg(long, value_name = "FILE", conflicts_with_all = ["file", "replicas"])]
    each_line: Option<PathBuf>,
    /// Run a copy for each row of a CSV or TSV file (- is standard input), with its columns as variables
    #[arg(long, value_name = "FILE", conflicts_with_all = ["file", "replicas", "each_line"])]
    each_row: Option<PathBuf>,
    /// Run at most this many copies at once
    #[arg(long, value_name = "N", conflicts_with = "file")]
    parallelism: Option<u32>,
    /// Start all copies together or none, and restart them together
    #[arg(long, conflicts_with = "file")]
    gang: bool,
    /// CPUs to reserve for each copy [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "file")]
    cpu: Option<Milli>,
    /// Memory to reserve for each copy, which is also its limit, such as 4Gi
    #[arg(long, value_name = "SIZE", conflicts_with = "file")]
    memory: Option<Bytes>,
    /// GPUs to reserve for each copy, or a fraction of one
    #[arg(long, value_name = "N", conflicts_with = "file")]
    gpu: Option<Milli>,
    /// A named resource to reserve for each copy
    #[arg(long, value_name = "NAME=N", value_parser = named_resource, conflicts_with = "file")]
    resource: Vec<(Name, Milli)>,
    /// Further attempts after a failure
    #[arg(long, value_name = "N", conflicts_with = "file")]
    retries: Option<u32>,
    /// The time from SIGTERM to SIGKILL [default: 10s]
    #[arg(long, value_name = "DURATION", conflicts_with = "file")]
    grace: Option<Span>,
    /// Keep the files that match this path or glob, for `ganger fetch`
    #[arg(long, value_name = "PATH", conflicts_with = "file")]
    output: Vec<String>,
    /// Also append the output to this file, such as 'logs/$GANGER_JOB-$GANGER_INDEX.log'
    #[arg(long, value_name = "PATH", conflicts_with = "file")]
    log: Option<String>,
}

impl TaskOptions {
    fn each(&self) -> Result<Option<Each>> {
        if let Some(path) = &self.each_line {
            return Ok(Some(ganger_jobfile::lines(path)?.into_iter().map(Item::Text).collect()));
        }
        let Some(path) = &self.each_row else { return Ok(None) };
        let Sheet { items, notes } = Sheet::read(path)?;
        print_notes(&notes);
        Ok(Some(Each::Items(items)))
    }

    pub fn into_task(self, command: Vec<String>) -> Result<TaskSpec> {
        let each = self.each()?;
        let named = self.resource.into_iter().collect();
        Ok(TaskSpec {
            run: Command::verbatim(command),
            image: self.image,
            replicas: self.replicas,
            each,
            parallelism: self.parallelism,
            resources: Resources { cpu: self.cpu, memory: self.memory, gpu: self.gpu, named },
            gang: self.gang.then(Gang::default),
            retries: self.retries.unwrap_or_default(),
            grace: self.grace,
            outputs: self.output,
            log: self.log,
            ..TaskSpec::default()
        })
    }
}
