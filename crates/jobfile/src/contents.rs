//! A whole file: its documents, and what holds between them.

use std::{collections::BTreeSet, path::Path};

use ganger_spec::{JsonSize, Name};

use crate::{
    Definition, Document, Located, Rejection, Source, document, limits, manifests,
    rejection::Faults, tree::Node, yaml,
};

/// What a file is read for, which decides the kinds that it may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Jobs, and the queues that they need.
    Submit,
    Apply,
    Convert,
    /// What a manifest refers to may be missing.
    Check,
}

/// What a manifest's meaning depends on.
#[derive(Debug, Clone)]
pub struct Setting {
    pub purpose: Purpose,
    pub stored: Vec<Definition>,
    /// It will run on Kubernetes: in this namespace, unless it names one.
    pub cluster_namespace: Option<String>,
}

impl From<Purpose> for Setting {
    fn from(purpose: Purpose) -> Self {
        Self { purpose, stored: Vec::new(), cluster_namespace: None }
    }
}

#[derive(Debug)]
pub struct Contents {
    pub documents: Vec<Document>,
    pub warnings: Vec<Located>,
}

impl Source {
    /// If not, all of a [`Setting`] but its purpose is beside the point.
    pub fn may_hold_manifests(&self) -> bool {
        self.text.contains("apiVersion")
    }

    pub fn parse(&self, setting: &Setting) -> Result<Contents, Rejection> {
        let stem = Path::new(&self.file).file_stem().unwrap_or_default();
        let default_name = Name::resembling(&stem.to_string_lossy());
        let (mut faults, mut warnings) = (Faults::default(), Faults::with_room(limits::WARNINGS));
        let (mut gathered, mut foreign) = (Gathered::default(), Vec::new());
        let mut nodes = yaml::Documents::new(&self.text);
        while !faults.is_full()
            && !gathered.is_over_limit(foreign.len())
            && let Some(node) = nodes.next(&mut faults)
        {
            if manifests::is_manifest(&node) {
                foreign.push(node);
            } else if let Some(document) = document::read(&node, &default_name, &mut faults) {
                gathered.add(&node, document, &mut faults);
            }
        }
        for (node, document) in manifests::read(&foreign, setting, &mut faults, &mut warnings) {
            gathered.add(node, document, &mut faults);
        }
        if foreign.len() > limits::JOBS || gathered.is_over_limit(0) {
            let (jobs, tasks) = (limits::JOBS, limits::TASKS);
            let message = format!("a file is over the limit of {jobs} jobs or {tasks} tasks");
            faults.add(self.text.len(), &[], message);
        }
        if let Some(limit) = gathered.size.passed_limit() {
            let message = format!("as JSON for the server, the file is over the limit of {limit}");
            faults.add(self.text.len(), &[], message);
        }
        gathered.check_purpose(setting.purpose, &mut faults);
        if !faults.is_empty() {
            return Err(faults.into_rejection(&self.file, &self.text));
        }
        let may_be_empty = setting.purpose == Purpose::Check && !foreign.is_empty();
        if gathered.documents.is_empty() && !may_be_empty {
            let wanted = if setting.purpose == Purpose::Apply {
                "service, schedule, template or queue"
            } else {
                "job"
            };
            return Err(Rejection::of_file(
                &self.file,
                &format!("there is no {wanted} in the file"),
            ));
        }
        gathered.documents.sort_by_key(|(at, _)| *at);
        Ok(Contents {
            documents: gathered.documents.into_iter().map(|(_, document)| document).collect(),
            warnings: warnings.into_rejection(&self.file, &self.text).problems,
        })
    }
}

#[derive(Default)]
struct Gathered {
    /// Each with the offset of its `kind`, or else of its start.
    documents: Vec<(usize, Document)>,
    tasks: usize,
    /// Of the jobs, services and templates, as they would be sent.
    size: JsonSize,
    queues: BTreeSet<Name>,
}

impl Gathered {
    fn is_over_limit(&self, more: usize) -> bool {
        self.documents.len() + more > limits::JOBS || self.tasks > limits::TASKS
    }

    fn add(&mut self, node: &Node, document: Document, faults: &mut Faults) {
        match &document {
            Document::Job(job) => {
                self.tasks += job.tasks.len();
                self.size.add_value(job);
            }
            Document::Template(template) => {
                self.tasks += template.job.tasks.len();
                self.size.add_value(template);
            }
            Document::Service(service) => self.size.add_value(service),
            Document::Queue(queue) if !self.queues.insert(queue.name.clone()) => {
                let message = format!("the queue `{}` is in the file twice", queue.name);
                faults.add(node.locate(&["name".into()]), &[], message);
            }
            _ => {}
        }
        self.documents.push((node.entry("kind").map_or(node.at, |entry| entry.at), document));
    }

    fn check_purpose(&self, purpose: Purpose, faults: &mut Faults) {
        let job = self
            .documents
            .iter()
            .find(|(_, it)| matches!(it, Document::Job(job) if job.schedule.is_none()));
        let (at, message) = match (purpose, job, self.documents.first()) {
            (Purpose::Apply, Some((at, _)), _) => (
                at,
                "`ganger apply` takes what lasts, such as a service or a job with a `schedule`; start a job with \
                 `ganger run` or `ganger submit`"
                    .to_owned(),
            ),
            (Purpose::Submit, None, Some((at, first))) if faults.is_empty() => {
                let kind = match first {
                    Document::Definition(definition) => &definition.kind,
                    Document::Queue(_) => "queue",
                    Document::Service(_) => "service",
                    Document::Template(_) => "template",
                    // The server says what to do with a schedule.
                    Document::Job(_) => return,
                };
                (at, format!("a {kind} is not run; create or change it with `ganger apply`"))
            }
            _ => return,
        };
        faults.add(*at, &[], message);
    }
}
