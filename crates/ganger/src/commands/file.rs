//! Reading files for a server: manifests may refer to what it has stored.

use std::path::PathBuf;

use ganger_api::Apply;
use ganger_jobfile::{
    Contents, Definition, Document, Purpose, Rejection, Setting, Source, parse_together, read_all,
};
use ganger_spec::{BadValue, JobSpec, Name, TemplateSpec};

use crate::{client::Client, error::Result, view::out};

#[derive(clap::Args)]
#[group(skip)]
pub struct ManifestOptions {
    /// The Kubernetes namespace of manifests that name none [default: default, or the server's]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
}

fn namespace(text: &str) -> Result<String, BadValue> {
    let name = ganger_kube::is_dns_label(text).then(|| text.to_owned());
    name.ok_or_else(|| BadValue("it has up to 63 lower-case letters, digits and `-`".into()))
}

impl ManifestOptions {
    pub fn setting(&self, purpose: Purpose) -> Setting {
        Setting { namespace: self.namespace.clone(), ..purpose.into() }
    }
}

/// Documents, by what is done with them.
#[derive(Default)]
pub struct Sorted {
    pub jobs: Vec<JobSpec>,
    pub lasting: Apply,
}

impl Sorted {
    /// Counts the jobs that have a schedule among what lasts.
    pub fn with_schedules_stored(mut self) -> Self {
        let schedules = self.jobs.extract_if(.., |job| job.schedule.is_some());
        self.lasting.templates.extend(schedules.map(|job| TemplateSpec { job, max_runs: None }));
        self
    }
}

/// The files that the paths stand for, if all can be read.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let (mut sources, mut problems) = (Vec::new(), Vec::new());
    for outcome in read_all(paths) {
        match outcome {
            Ok(source) => sources.push(source),
            Err(rejection) => problems.extend(rejection.problems),
        }
    }
    Rejection::of_all(problems).map_or(Ok(sources), |rejection| Err(rejection.into()))
}

pub async fn read(client: &Client, setting: Setting, paths: &[PathBuf]) -> Result<Sorted> {
    Ok(sort(show_warnings(parse(client, setting, &sources(paths)?).await?)))
}

pub async fn parse(client: &Client, mut setting: Setting, sources: &[Source]) -> Result<Contents> {
    if sources.iter().any(Source::may_hold_manifests) {
        setting.stored = stored_definitions(client).await?;
        let of_cluster = client.cluster_namespace().await?;
        setting.on_cluster = of_cluster.is_some();
        setting.namespace = setting.namespace.or(of_cluster);
    }
    Ok(parse_together(sources, &setting)?)
}

pub async fn stored_definitions(client: &Client) -> Result<Vec<Definition>> {
    let stored = client.definitions().await?.into_iter().map(|stored| Definition {
        kind: stored.kind.to_string(),
        name: stored.name.to_string(),
        manifest: stored.manifest,
    });
    Ok(stored.collect())
}

pub fn show_warnings(Contents { documents, warnings }: Contents) -> Vec<Document> {
    warnings.iter().for_each(out::warn);
    documents
}

pub fn sort(documents: Vec<Document>) -> Sorted {
    let mut sorted = Sorted::default();
    for document in documents {
        match document {
            Document::Job(job) => sorted.jobs.push(*job),
            Document::Service(service) => sorted.lasting.services.push(*service),
            Document::Template(template) => sorted.lasting.templates.push(*template),
            Document::Queue(queue) => sorted.lasting.queues.push(*queue),
            Document::Definition(Definition { kind, name, manifest }) => {
                let [kind, name] =
                    [kind, name].map(|it| it.parse().unwrap_or(Name::resembling(&it)));
                sorted.lasting.definitions.push(ganger_api::Definition { kind, name, manifest });
            }
        }
    }
    sorted
}
