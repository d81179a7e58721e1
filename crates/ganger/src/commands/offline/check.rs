//! `ganger check`.

use std::path::PathBuf;

use ganger_client::Client;
use ganger_jobfile::{Located, Purpose, ReadOptions, Rejection, Report, examine, read_all};
use ganger_spec::{JobSpec, TaskSpec};
use serde_json::json;

use crate::{
    commands::{Context, Execute, runtime},
    error::{Exit, Result},
    output::{Format, out},
    submission::{files, files::Documents, machine::Machine, scripts::Translator},
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// Job files, manifests, batch scripts, or folders; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    manifests: files::ManifestOptions,
}

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let format = context.format;
        let mut options = self.manifests.read_options(Purpose::Check);
        let client = context.into_client().ok().filter(Client::runs_tasks_here);
        let runtime = runtime()?;
        let machine = client
            .as_ref()
            .and_then(|client| runtime.block_on(learn_machine(client, &mut options)));
        let reports = runtime.block_on(examine_all(&self.files, &options, client.as_ref()));
        let all_valid = reports.iter().all(|report| report.problems.is_empty());
        let mut needs_containers = false;
        for report in reports {
            let checked = Checked::of(report, machine.as_ref());
            needs_containers |= checked.documents.jobs.iter().any(JobSpec::needs_containers);
            out::even_if_unread(match format {
                Format::Text => checked.print(),
                Format::Json => checked.print_json(),
            })?;
        }
        if needs_containers
            && machine.is_some()
            && let Err(cause) = ganger_local::find_runtime(&Default::default(), None)
        {
            out::warn(format_args!(
                "this machine would refuse images, unless with --on-host: {cause}"
            ));
        }
        Ok(if all_valid { Exit::SUCCESS } else { Exit::BAD_INPUT })
    }
}

/// One report for each file, in order, whether or not it can be read.
async fn examine_all(
    paths: &[PathBuf],
    options: &ReadOptions,
    client: Option<&Client>,
) -> Vec<Report> {
    let mut sources = Vec::new();
    let mut apart = Vec::new();
    for (position, outcome) in read_all(paths).into_iter().enumerate() {
        match outcome {
            Ok(source) if source.script().is_some() => {
                apart.push((position, Translator::offline(client).await.examine(&source).await));
            }
            Ok(source) => sources.push(source),
            Err(rejection) => apart.push((position, Report::from(rejection))),
        }
    }
    let mut reports = examine(&sources, options);
    for (position, report) in apart {
        reports.insert(position, report);
    }
    reports
}

/// A server that runs knows best, but none is started, and one that fails is no fault of a file.
async fn learn_machine(client: &Client, options: &mut ReadOptions) -> Option<Machine> {
    if client.server().await.ok()?.is_none() {
        return Machine::detect(client);
    }
    options.stored = files::stored_definitions(client).await.unwrap_or_default();
    Machine::ask(client).await
}

/// What was found in one file.
struct Checked {
    file: String,
    documents: Documents,
    problems: Vec<Located>,
    warnings: Vec<Located>,
    notes: Vec<Located>,
    /// Why this machine would not run it.
    refusals: Vec<Located>,
}

impl Checked {
    fn of(report: Report, machine: Option<&Machine>) -> Self {
        let Report { file, documents, problems, warnings, notes, mut refusals } = report;
        // Standard input is named as it was on the command line.
        let file = if file == "<stdin>" { "-".into() } else { file };
        if !problems.is_empty() {
            let documents = Documents::default();
            let [warnings, notes, refusals] = Default::default();
            return Self { file, documents, problems, warnings, notes, refusals };
        }
        let documents = Documents::sort(documents);
        for job in &documents.jobs {
            if let Some(machine) = machine
                && let Some(misfit) = job.misfit(&machine.room, &machine.labels)
            {
                let message = format!("{} does not fit: {misfit}; try --shrink", job.name);
                // The elements of a batch script's array are alike.
                if refusals.last().is_none_or(|last| last.message != message) {
                    refusals.push(Located::of_file(&file, &message));
                }
            }
        }
        Self { file, documents, problems, warnings, notes, refusals }
    }

    fn print(self) -> Result<()> {
        if let Some(rejection) = Rejection::of_all(self.problems) {
            out::report(rejection);
            return Ok(());
        }
        files::print_notes(&self.notes);
        for warning in self.warnings.iter().chain(&self.refusals) {
            out::warn(warning);
        }
        let file = out::harmless(&self.file);
        let size = size(&self.documents);
        if self.refusals.is_empty() {
            out::print(format_args!("{file}: ok ({size})"))
        } else {
            out::print(format_args!("{file}: valid ({size}), but this machine would refuse it"))
        }
    }

    fn print_json(self) -> Result<()> {
        let Self {
            file,
            documents: Documents { jobs, apply },
            problems,
            warnings,
            notes,
            refusals,
        } = self;
        let jobs: Vec<_> = jobs.iter().map(|job| &job.name).collect();
        let queues: Vec<_> = apply.queues.iter().map(|queue| &queue.name).collect();
        let warnings: Vec<_> = warnings.iter().chain(&refusals).collect();
        out::json(&json!({
            "file": file, "valid": problems.is_empty(), "jobs": jobs, "queues": queues,
            "problems": problems, "warnings": warnings, "notes": notes, "refusals": refusals,
        }))
    }
}

fn size(Documents { jobs, apply }: &Documents) -> String {
    let tasks = || jobs.iter().flat_map(|job| job.tasks.values());
    let counts = [
        (apply.queues.len() as u64, "queue"),
        (apply.definitions.len() as u64, "definition"),
        (apply.services.len() as u64, "service"),
        (apply.templates.len() as u64, "template"),
        (jobs.len() as u64, "job"),
        (tasks().count() as u64, "task"),
        (tasks().map(TaskSpec::replica_count).sum(), "replica"),
    ];
    let present = counts.into_iter().filter(|(count, _)| *count > 0);
    let phrases: Vec<_> = present.map(|(count, noun)| words::counted(count, noun)).collect();
    if phrases.is_empty() { "nothing to run".to_owned() } else { phrases.join(", ") }
}
