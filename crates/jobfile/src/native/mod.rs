//! Ganger's own documents: jobs, services, templates and queues.
//!
//! A field is read by its type's `Deserialize` unless the `Form` of its struct lists it. So these
//! files hold only the short forms, and the messages that give better advice.

mod common;
mod each;
mod job;
mod placement;
mod probe;
mod process;
mod queue;
mod service;
mod task;
mod team;
#[cfg(test)]
mod tests;

use ganger_spec::{JobSpec, Name, QueueSpec, ServiceSpec, TemplateSpec};

use crate::{
    Definition,
    reader::Reader,
    rejection::Faults,
    sheet::Sheets,
    yaml::{Node, Value},
};

/// One valid thing that a file holds, whether it was written in Ganger's format or as a manifest.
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

    /// Whether the document is a job that has no schedule.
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

/// The values of `kind`.
pub(crate) const KINDS: [&str; 4] = ["job", "service", "template", "queue"];

/// Reads one document. It is whole and valid only if no fault was added.
pub(crate) fn read(
    node: &Node,
    default_name: &Name,
    faults: &mut Faults,
    sheets: &mut Sheets,
) -> Option<Document> {
    let mut reader = Reader::new(faults);
    reader.sheets = std::mem::take(sheets);
    let document = document(&mut reader, node, default_name);
    *sheets = reader.sheets;
    document
}

fn document(reader: &mut Reader, node: &Node, default_name: &Name) -> Option<Document> {
    if let Value::Text { .. } = node.value {
        // The text is not repeated, as a file that was given by mistake may be a password.
        return reader.refuse(node.at, "expected a job: a map with `tasks`, found text");
    }
    // After a wrong kind, each of its fields would be one more useless complaint.
    let kind = kind(reader, node)?;
    if node.get("spec").is_some() && node.get("metadata").is_some() {
        return reader.refuse(node.at, "this looks like a manifest, which needs `apiVersion`");
    }
    Some(match kind {
        Kind::Job => Document::Job(job::read(reader, node, default_name).into()),
        Kind::Service => Document::Service(service::read(reader, node, default_name).into()),
        Kind::Template => Document::Template(job::template(reader, node, default_name).into()),
        Kind::Queue => Document::Queue(queue::read(reader, node)?.into()),
    })
}

enum Kind {
    Job,
    Service,
    Template,
    Queue,
}

fn kind(reader: &mut Reader, document: &Node) -> Option<Kind> {
    let Some(entry) = document.entry("kind").filter(|entry| !entry.node.is_null()) else {
        return Some(Kind::Job);
    };
    match entry.node.text().unwrap_or_default().to_lowercase().as_str() {
        "job" => Some(Kind::Job),
        "service" => Some(Kind::Service),
        "template" => Some(Kind::Template),
        "queue" => Some(Kind::Queue),
        _ => {
            let found = entry.node.description();
            let message =
                format!("expected `job`, `service`, `template` or `queue`, found {found}");
            reader.refuse_key(entry, message);
            None
        }
    }
}
