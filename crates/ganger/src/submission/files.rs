//! Reading files for a server: manifests may refer to what it has stored.

use std::path::PathBuf;

use ganger_api::Apply;
use ganger_client::Client;
use ganger_jobfile::{
    Contents, Definition, Document, Located, Purpose, ReadOptions, Rejection, Source,
    parse_together, read_all,
};
use ganger_spec::{BadValue, JobSpec, Name, TemplateSpec};

use super::scripts::Translator;
use crate::{error::Result, output::out};

#[derive(clap::Args)]
#[group(skip)]
pub struct ManifestOptions {
    /// The Kubernetes namespace of manifests that name none [default: default, or the server's]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
}

fn namespace(text: &str) -> Result<String, BadValue> {
    if !ganger_spec::kubernetes::is_dns_label(text) {
        return Err(BadValue("it has up to 63 lower-case letters, digits and `-`".into()));
    }
    Ok(text.to_owned())
}

impl ManifestOptions {
    pub fn read_options(&self, purpose: Purpose) -> ReadOptions {
        ReadOptions { namespace: self.namespace.clone(), ..purpose.into() }
    }
}

/// The documents of some files, sorted by what is done with them.
#[derive(Default)]
pub struct Documents {
    /// What is submitted.
    pub jobs: Vec<JobSpec>,
    /// What is applied, and stays until it is removed.
    pub apply: Apply,
}

impl Documents {
    pub fn sort(documents: Vec<Document>) -> Self {
        let mut sorted = Self::default();
        for document in documents {
            match document {
                Document::Job(job) => sorted.jobs.push(*job),
                Document::Service(service) => sorted.apply.services.push(*service),
                Document::Template(template) => sorted.apply.templates.push(*template),
                Document::Queue(queue) => sorted.apply.queues.push(*queue),
                Document::Definition(Definition { kind, name, manifest }) => {
                    let to_name = |text: &str| text.parse().unwrap_or(Name::resembling(text));
                    let definition = ganger_api::Definition {
                        kind: to_name(&kind),
                        name: to_name(&name),
                        manifest,
                    };
                    sorted.apply.definitions.push(definition);
                }
            }
        }
        sorted
    }

    /// Moves the jobs that have a schedule to what is applied.
    pub fn with_schedules_applied(mut self) -> Self {
        let schedules = self.jobs.extract_if(.., |job| job.schedule.is_some());
        self.apply.templates.extend(schedules.map(|job| TemplateSpec { job, max_runs: None }));
        self
    }
}

/// The files that the paths stand for, if all can be read.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    let mut problems = Vec::new();
    for outcome in read_all(paths) {
        match outcome {
            Ok(source) => sources.push(source),
            Err(rejection) => problems.extend(rejection.problems),
        }
    }
    match Rejection::of_all(problems) {
        Some(rejection) => Err(rejection.into()),
        None => Ok(sources),
    }
}

pub async fn read(client: &Client, options: ReadOptions, paths: &[PathBuf]) -> Result<Documents> {
    let contents = parse(client, options, &sources(paths)?).await?;
    Ok(warn_and_sort(contents))
}

/// Like [`read`], but some of the files may be batch scripts. Unless `folds`, one that asks for
/// several nodes is refused.
pub async fn read_with_scripts(
    client: &Client,
    options: ReadOptions,
    paths: &[PathBuf],
    folds: bool,
) -> Result<Documents> {
    let (scripts, others) = part_scripts(sources(paths)?);
    let mut contents = Contents::default();
    if !others.is_empty() {
        contents = parse(client, options, &others).await?;
    }
    if !scripts.is_empty() {
        add_scripts(&mut contents, &Translator::for_server(client).await?, &scripts, folds).await?;
    }
    Ok(warn_and_sort(contents))
}

/// Returns the batch scripts, and then the other files.
pub fn part_scripts(sources: Vec<Source>) -> (Vec<Source>, Vec<Source>) {
    sources.into_iter().partition(|source| source.script().is_some())
}

pub async fn add_scripts(
    contents: &mut Contents,
    translator: &Translator<'_>,
    scripts: &[Source],
    folds: bool,
) -> Result<()> {
    for script in scripts {
        let mut report = translator.examine(script).await;
        if !folds {
            report.problems.append(&mut report.refusals);
        }
        if let Some(rejection) = Rejection::of_all(report.problems) {
            return Err(rejection.into());
        }
        contents.documents.extend(report.documents);
        contents.notes.extend(report.notes);
    }
    Ok(())
}

/// The server is asked for its definitions and namespace only if a manifest could need them.
pub async fn parse(
    client: &Client,
    mut options: ReadOptions,
    sources: &[Source],
) -> Result<Contents> {
    if sources.iter().any(Source::may_hold_manifests) {
        options.stored = stored_definitions(client).await?;
        let of_cluster = client.cluster_namespace().await?;
        options.on_cluster = of_cluster.is_some();
        options.namespace = options.namespace.or(of_cluster);
    }
    Ok(parse_together(sources, &options)?)
}

pub async fn stored_definitions(client: &Client) -> Result<Vec<Definition>> {
    let stored = client.definitions().await?.into_iter().map(|stored| Definition {
        kind: stored.kind.to_string(),
        name: stored.name.to_string(),
        manifest: stored.manifest,
    });
    Ok(stored.collect())
}

pub fn warn_and_sort(contents: Contents) -> Documents {
    print_notes(&contents.notes);
    for warning in &contents.warnings {
        out::warn(warning);
    }
    Documents::sort(contents.documents)
}

/// Says what was made of a sheet or a script.
pub fn print_notes(notes: &[Located]) {
    for note in notes {
        out::note(format_args!("ganger: {note}"));
    }
}
