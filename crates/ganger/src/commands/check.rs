//! `ganger check`.

use std::path::PathBuf;

use ganger_jobfile::{Located, Purpose, Rejection, Report, Setting, examine, read_all};
use ganger_spec::{JobSpec, TaskSpec};
use serde_json::json;

use super::{
    file::{self, Sorted},
    machine::Machine,
};
use crate::{
    client::{self, Client, RemoteOptions},
    error::{Error, Exit, Result},
    view::{Format, out, words::counted},
};

#[derive(clap::Args)]
pub struct Args {
    /// Job files, manifests, or folders of them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    manifests: file::ManifestOptions,
}

pub fn check(remote: RemoteOptions, args: Args, format: Format) -> Result<Exit> {
    let mut setting = args.manifests.setting(Purpose::Check);
    let client = Client::new(remote).ok().filter(Client::runs_tasks_here);
    let machine = match &client {
        Some(client) => client::runtime()?.block_on(look_around(client, &mut setting)),
        None => None,
    };
    let (mut sources, mut unreadable) = (Vec::new(), Vec::new());
    for (position, outcome) in read_all(&args.files).into_iter().enumerate() {
        match outcome {
            Ok(source) => sources.push(source),
            Err(rejection) => unreadable.push((position, Report::from(rejection))),
        }
    }
    let mut reports = examine(&sources, &setting);
    unreadable.into_iter().for_each(|(position, report)| reports.insert(position, report));

    let all_valid = reports.iter().all(|report| report.problems.is_empty());
    let mut needs_containers = false;
    for report in reports {
        let verdict = Verdict::of(report, machine.as_ref());
        needs_containers |= verdict.sorted.jobs.iter().any(JobSpec::needs_containers);
        out::even_if_unread(match format {
            Format::Text => verdict.print(),
            Format::Json => verdict.print_json(),
        })?;
    }
    if needs_containers
        && machine.is_some()
        && let Err(cause) = ganger_local::find_runtime(&Default::default(), None)
    {
        out::warn(format_args!("this machine would refuse images, unless with --on-host: {cause}"));
    }
    Ok(if all_valid { Exit::SUCCESS } else { Exit::BAD_INPUT })
}

/// A server that runs knows best, but none is started, and one that fails is no fault of a file.
async fn look_around(client: &Client, setting: &mut Setting) -> Option<Machine> {
    if client.server().await.ok()?.is_none() {
        return Machine::detect(client);
    }
    setting.stored = file::stored_definitions(client).await.unwrap_or_default();
    Machine::ask(client).await
}

struct Verdict {
    file: String,
    sorted: Sorted,
    problems: Vec<Located>,
    warnings: Vec<Located>,
    /// Why this machine would not run it.
    refusals: Vec<Located>,
}

impl Verdict {
    fn of(report: Report, machine: Option<&Machine>) -> Self {
        let Report { file, documents, problems, warnings, mut refusals } = report;
        // Standard input is named as it was on the command line.
        let file = if file == "<stdin>" { "-".into() } else { file };
        if !problems.is_empty() {
            let (sorted, warnings, refusals) = Default::default();
            return Self { file, sorted, problems, warnings, refusals };
        }
        let sorted = file::sort(documents);
        for job in &sorted.jobs {
            let misfit = machine.and_then(|it| job.misfit(&it.room, &it.labels));
            refusals.extend(misfit.map(|misfit| {
                Located::of_file(
                    &file,
                    &format!("{} does not fit: {misfit}; try --shrink", job.name),
                )
            }));
        }
        Self { file, sorted, problems, warnings, refusals }
    }

    fn print(self) -> Result<()> {
        if let Some(rejection) = Rejection::of_all(self.problems) {
            Error::from(rejection).report();
            return Ok(());
        }
        self.warnings.iter().chain(&self.refusals).for_each(out::warn);
        let (file, size) = (out::harmless(&self.file), size(&self.sorted));
        if self.refusals.is_empty() {
            out::print(format_args!("{file}: ok ({size})"))
        } else {
            out::print(format_args!("{file}: valid ({size}), but this machine would refuse it"))
        }
    }

    fn print_json(self) -> Result<()> {
        let Self { file, sorted: Sorted { jobs, lasting }, problems, warnings, refusals } = self;
        let jobs: Vec<_> = jobs.iter().map(|job| &job.name).collect();
        let queues: Vec<_> = lasting.queues.iter().map(|queue| &queue.name).collect();
        let warnings: Vec<_> = warnings.iter().chain(&refusals).collect();
        out::json(&json!({
            "file": file, "valid": problems.is_empty(), "jobs": jobs, "queues": queues,
            "problems": problems, "warnings": warnings, "refusals": refusals,
        }))
    }
}

fn size(Sorted { jobs, lasting }: &Sorted) -> String {
    let tasks = || jobs.iter().flat_map(|job| job.tasks.values());
    let counts = [
        (lasting.queues.len() as u64, "queue"),
        (lasting.definitions.len() as u64, "definition"),
        (lasting.services.len() as u64, "service"),
        (lasting.templates.len() as u64, "template"),
        (jobs.len() as u64, "job"),
        (tasks().count() as u64, "task"),
        (tasks().map(TaskSpec::replica_count).sum(), "replica"),
    ];
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    let words: Vec<_> = present.map(|(count, noun)| counted(count, noun)).collect();
    if words.is_empty() { "nothing to run".to_owned() } else { words.join(", ") }
}
