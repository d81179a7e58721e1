//! Slurm's batch scripts, where Ganger's own commands take files.

use std::path::Path;

use ganger_client::Client;
use ganger_jobfile::{Document, Located, Report, Source};
use ganger_slurm::{Error::Directive, Site};
use ganger_spec::QueueSpec;

use super::machine::Machine;
use crate::error::{Error, Result};

/// What a script's directives are measured against.
pub struct Translator<'a> {
    site: Site,
    /// A server that runs, and can be asked about the jobs that a script depends on.
    client: Option<&'a Client>,
}

impl<'a> Translator<'a> {
    /// Starts a server if need be.
    pub async fn for_server(client: &'a Client) -> Result<Self> {
        Ok(Self {
            site: Site::ask(client, true).await.map_err(Error::input)?,
            client: Some(client),
        })
    }

    /// A server that runs knows best, but none is started.
    pub async fn offline(client: Option<&'a Client>) -> Self {
        if let Some(client) = client
            && client.server().await.is_ok_and(|server| server.is_some())
            && let Ok(translator) = Self::for_server(client).await
        {
            return translator;
        }
        let room = client.and_then(Machine::detect).map(|machine| machine.room).unwrap_or_default();
        Self { site: Site { room, queues: vec![QueueSpec::default_name()] }, client: None }
    }

    /// A script that asks for several nodes has its jobs, and a refusal unless they are shrunk.
    pub async fn examine(&self, source: &Source) -> Report {
        let file = source.file();
        let located = |message: &str| Located::of_file(file, message);
        let mut report = Report { file: file.into(), ..Report::default() };
        let bytes = source.script().unwrap_or_default().into();
        match ganger_slurm::read_script(bytes, Path::new(file), &self.site, self.client).await {
            Ok(translation) => {
                report.notes.extend(translation.notes.iter().map(|note| located(note)));
                if let nodes @ 2.. = translation.nodes() {
                    let message =
                        format!("it asks for {nodes} nodes; --shrink folds them onto this machine");
                    report.refusals.push(located(&message));
                }
                report
                    .documents
                    .extend(translation.jobs.into_iter().map(|job| Document::Job(job.into())));
            }
            Err(Directive { line, cause }) => {
                let mut problem = located(&cause.to_string());
                problem.line = line;
                report.problems.push(problem);
            }
            Err(error) => report.problems.push(located(&error.to_string().replace('\n', " "))),
        }
        report
    }
}
