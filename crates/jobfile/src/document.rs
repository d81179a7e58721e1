//! Tells the kinds of document apart.

use ganger_spec::{JobSpec, Name, QueueSpec, ServiceSpec, TemplateSpec};

use crate::{
    Definition, job, queue,
    reader::Reader,
    rejection::Faults,
    service,
    tree::{Entry, Node},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Document {
    Job(Box<JobSpec>),
    Service(Box<ServiceSpec>),
    Template(Box<TemplateSpec>),
    Queue(Box<QueueSpec>),
    Definition(Definition),
}

impl Document {
    pub fn job(self) -> Option<JobSpec> {
        match self {
            Self::Job(job) => Some(*job),
            _ => None,
        }
    }

    /// Whether it is a job that has no schedule.
    pub(crate) fn runs_at_once(&self) -> bool {
        matches!(self, Self::Job(job) if job.schedule.is_none())
    }

    pub fn queue(self) -> Option<QueueSpec> {
        match self {
            Self::Queue(queue) => Some(*queue),
            _ => None,
        }
    }
}

enum Kind {
    Job,
    Service,
    Template,
    Queue,
}

/// The document is whole and valid only if no fault was added.
pub(crate) fn read(node: &Node, default_name: &Name, faults: &mut Faults) -> Option<Document> {
    let reader = &mut Reader::new(faults);
    let entry = node.entry("kind").filter(|entry| !entry.node.is_null());
    // After a wrong kind, each of its fields would be one more useless complaint.
    match entry.map_or(Some(Kind::Job), |entry| kind(reader, entry))? {
        _ if node.entry("spec").is_some() && node.entry("metadata").is_some() => {
            reader.report(node.at, "this looks like a manifest, which needs `apiVersion`")
        }
        Kind::Job => Some(Document::Job(job::read(reader, node, default_name).into())),
        Kind::Service => Some(Document::Service(service::read(reader, node, default_name).into())),
        Kind::Template => {
            Some(Document::Template(job::template(reader, node, default_name).into()))
        }
        Kind::Queue => Some(Document::Queue(queue::read(reader, node)?.into())),
    }
}

fn kind(reader: &mut Reader, entry: &Entry) -> Option<Kind> {
    let message = match entry.node.text().unwrap_or_default().to_lowercase().as_str() {
        "job" => return Some(Kind::Job),
        "queue" => return Some(Kind::Queue),
        "service" => return Some(Kind::Service),
        "template" => return Some(Kind::Template),
        _ => format!(
            "expected `job`, `service`, `template` or `queue`, found {}",
            entry.node.description()
        ),
    };
    reader.within(entry.key.clone(), |reader| reader.report(entry.at, message))
}
