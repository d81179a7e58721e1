//! The documents of files that are read together, and the limits that hold for all of them.

use std::collections::BTreeMap;

use ganger_spec::{JsonSize, Name};

use super::Purpose;
use crate::{
    Document, Located, limits,
    rejection::{Faults, Quotable},
    sheet::Sheets,
    yaml::Node,
};

/// What has been found in one file, by byte offset.
pub struct File {
    /// Each document with the offset of its `kind`, or else of its start.
    pub documents: Vec<(usize, Document)>,
    pub faults: Faults,
    pub warnings: Faults,
    pub notes: Vec<Located>,
    pub refusals: Faults,
    pub quotable: Quotable,
}

/// The files that are read together, with running totals, since they are sent as one request.
#[derive(Default)]
pub struct Collection {
    pub files: Vec<File>,
    pub sheets: Sheets,
    documents: usize,
    tasks: usize,
    /// The size of the jobs, services and templates, as they would be sent.
    size: JsonSize,
    /// The position of the last file that has each queue.
    queues: BTreeMap<Name, usize>,
}

impl Collection {
    /// Begins another file, and returns its position.
    pub fn add_file(&mut self) -> usize {
        self.files.push(File {
            documents: Vec::new(),
            faults: Faults::default(),
            warnings: Faults::with_limit(limits::WARNINGS),
            notes: Vec::new(),
            refusals: Faults::default(),
            quotable: Quotable::default(),
        });
        self.files.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.documents == 0
    }

    /// Whether there is too much, with so many `more` documents still to be added.
    pub fn is_over_limit(&self, more: usize) -> bool {
        self.documents + more > limits::JOBS || self.tasks > limits::TASKS
    }

    /// Adds the document that was read from `node`, in the file at `position`.
    pub fn add(&mut self, position: usize, node: &Node, document: Document, purpose: Purpose) {
        let file = &mut self.files[position];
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
            Document::Queue(queue) => {
                if let Some(earlier) = self.queues.insert(queue.name.clone(), position) {
                    // Each file is valid by itself, which is what `check` is often asked.
                    let is_valid = purpose == Purpose::Check && earlier != position;
                    let list = if is_valid { &mut file.refusals } else { &mut file.faults };
                    let message = format!("the queue `{}` is given twice", queue.name);
                    list.add(node.locate(&["name".into()]), &[], message);
                }
            }
            Document::Definition(_) => {}
        }
        self.documents += 1;
        file.documents.push((node.entry("kind").map_or(node.at, |entry| entry.at), document));
    }

    /// The first document that is wanted, in the order of the files.
    pub fn find(&self, is_wanted: impl Fn(&Document) -> bool) -> Option<Found<'_>> {
        self.files.iter().enumerate().find_map(|(position, file)| {
            let (at, document) = file.documents.iter().find(|(_, document)| is_wanted(document))?;
            Some(Found { file: position, at: *at, document })
        })
    }

    /// Reports a limit that was passed at `end`, which is the end of the last file.
    pub fn check_limits(&mut self, manifests: usize, end: usize) {
        let has_too_many = manifests > limits::JOBS || self.is_over_limit(0);
        let what = if self.files.len() == 1 { "the file is" } else { "the files are" };
        let Some(last) = self.files.last_mut() else { return };
        if has_too_many {
            let limit = format!("{} jobs or {} tasks", limits::JOBS, limits::TASKS);
            last.faults.add(end, &[], format!("{what} over the limit of {limit}"));
        }
        if let Some(limit) = self.size.passed_limit() {
            let message = format!("as JSON for the server, {what} over the limit of {limit}");
            last.faults.add(end, &[], message);
        }
    }

    /// Reports a document that is for another command. `is_sound` says that no file has a problem,
    /// so that no job can have been missed.
    pub fn check_purpose(&mut self, purpose: Purpose, is_sound: bool) {
        let job = self.find(Document::runs_at_once);
        if purpose == Purpose::Apply
            && let Some(Found { file, at, .. }) = job
        {
            let message = "`ganger apply` takes what lasts, such as a service or a job with a \
                           `schedule`; start a job with `ganger run` or `ganger submit`";
            self.files[file].faults.add(at, &[], message);
        } else if purpose == Purpose::Submit
            && is_sound
            && job.is_none()
            && let Some(Found { file, at, document }) = self.find(|_| true)
        {
            let kind = match document {
                Document::Definition(definition) => &definition.kind,
                Document::Queue(_) => "queue",
                Document::Service(_) => "service",
                Document::Template(_) => "template",
                // The server says what to do with a schedule.
                Document::Job(_) => return,
            };
            let message = format!("a {kind} is not run; create or change it with `ganger apply`");
            self.files[file].faults.add(at, &[], message);
        }
    }
}

/// A document, with the position of its file and its offset there.
pub struct Found<'a> {
    file: usize,
    at: usize,
    document: &'a Document,
}
