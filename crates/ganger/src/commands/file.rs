//! Reading a file for a server: manifests may refer to what it has stored.

use std::path::Path;

use ganger_api::Apply;
use ganger_jobfile::{Contents, Definition, Document, Purpose, Setting, Source};
use ganger_spec::{JobSpec, Name, TemplateSpec};

use crate::{client::Client, error::Result, view::out};

/// A file's documents, by what is done with them.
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

pub async fn read(client: &Client, purpose: Purpose, path: &Path) -> Result<Sorted> {
    let source = Source::read(path)?;
    Ok(sort(show_warnings(parse(client, purpose, &source).await?)))
}

pub async fn parse(client: &Client, purpose: Purpose, source: &Source) -> Result<Contents> {
    let mut setting = Setting::from(purpose);
    if source.may_hold_manifests() {
        let stored = client.definitions().await?.into_iter().map(|stored| Definition {
            kind: stored.kind.to_string(),
            name: stored.name.to_string(),
            manifest: stored.manifest,
        });
        setting.stored = stored.collect();
        setting.cluster_namespace = client.cluster_namespace().await?;
    }
    Ok(source.parse(&setting)?)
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
