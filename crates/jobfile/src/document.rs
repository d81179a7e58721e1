//! Tells the kinds of document apart.

use ganger_spec::{JobSpec, Name, QueueSpec};

use crate::{
    job, queue,
    reader::Reader,
    rejection::Faults,
    tree::{Entry, Node},
};

const KINDS_NOT_YET: [&str; 2] = ["service", "template"];

#[derive(Debug, Clone, PartialEq)]
pub enum Document {
    Job(JobSpec),
    Queue(QueueSpec),
}

impl Document {
    pub fn job(self) -> Option<JobSpec> {
        match self {
            Self::Job(job) => Some(job),
            Self::Queue(_) => None,
        }
    }

    pub fn queue(self) -> Option<QueueSpec> {
        match self {
            Self::Job(_) => None,
            Self::Queue(queue) => Some(queue),
        }
    }
}

/// What a file is read for, which decides the kinds that it may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Submit,
    Apply,
    Check,
}

enum Kind {
    Job,
    Queue,
}

/// The document is whole and valid only if no fault was added.
pub(crate) fn read(
    node: &Node,
    purpose: Purpose,
    default_name: &Name,
    faults: &mut Faults,
) -> Option<Document> {
    let reader = &mut Reader::new(faults);
    // After a wrong kind, each of its fields would be one more useless complaint.
    if let Some(entry) = node.entry("apiVersion") {
        return refuse(reader, entry, "manifests with `apiVersion` are not supported yet");
    }
    let entry = node.entry("kind").filter(|entry| !entry.node.is_null());
    let at = entry.map_or(node.at, |entry| entry.at);
    match (entry.map_or(Some(Kind::Job), |entry| kind(reader, entry))?, purpose) {
        (Kind::Job, Purpose::Apply) => reader.report(
            at,
            "`ganger apply` takes documents with `kind: queue`; start a job with `ganger run` or \
             `ganger submit`",
        ),
        (Kind::Queue, Purpose::Submit) => {
            reader.report(at, "a queue is not run; create or change it with `ganger apply`")
        }
        (Kind::Job, _) => Some(Document::Job(job::read(reader, node, default_name))),
        (Kind::Queue, _) => queue::read(reader, node).map(Document::Queue),
    }
}

fn kind(reader: &mut Reader, entry: &Entry) -> Option<Kind> {
    let message = match entry.node.text().unwrap_or_default().to_lowercase().as_str() {
        "job" => return Some(Kind::Job),
        "queue" => return Some(Kind::Queue),
        kind if KINDS_NOT_YET.contains(&kind) => format!("the kind `{kind}` is not supported yet"),
        _ => format!("expected `job` or `queue`, found {}", entry.node.description()),
    };
    refuse(reader, entry, &message)
}

fn refuse<T>(reader: &mut Reader, entry: &Entry, message: &str) -> Option<T> {
    reader.within(entry.key.clone(), |reader| reader.report(entry.at, message))
}
