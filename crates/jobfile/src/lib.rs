//! Reads and prints job files.
//!
//! Bytes become text (`source`), text becomes a tree that remembers positions (`yaml`, `tree`),
//! and the tree becomes jobs and queues (`document`). What is wrong on the way ends up in a
//! [`Rejection`].

mod document;
mod fields;
mod job;
pub mod limits;
mod placement;
mod queue;
mod reader;
mod rejection;
mod source;
mod task;
mod tree;
mod yaml;

use std::{collections::BTreeSet, path::Path};

use ganger_spec::{JobSpec, Name, QueueSpec};

use crate::rejection::Faults;
pub use crate::{
    document::{Document, Purpose},
    rejection::{Located, Rejection},
};

/// The valid jobs in a file, at least one. The path `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<JobSpec>, Rejection> {
    parse(&source::read(path)?, &source::label(path))
}

/// Like [`read`]. `file` appears in problems, and its stem names a job that has no `name`.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<JobSpec>, Rejection> {
    Ok(parse_for(Purpose::Submit, bytes, file)?.into_iter().filter_map(Document::job).collect())
}

/// Like [`read`], for the kinds of document that `purpose` takes.
pub fn read_for(purpose: Purpose, path: &Path) -> Result<Vec<Document>, Rejection> {
    parse_for(purpose, &source::read(path)?, &source::label(path))
}

/// Like [`parse`], for the kinds of document that `purpose` takes.
pub fn parse_for(purpose: Purpose, bytes: &[u8], file: &str) -> Result<Vec<Document>, Rejection> {
    let text = source::decode(bytes, file)?;
    let stem = Path::new(file).file_stem().unwrap_or_default();
    let mut faults = Faults::default();
    let default_name = Name::resembling(&stem.to_string_lossy());
    let documents = documents_in(&text, purpose, &default_name, &mut faults);
    if !faults.is_empty() {
        Err(faults.into_rejection(file, &text))
    } else if documents.is_empty() {
        let wanted = if purpose == Purpose::Apply { "queue" } else { "job" };
        Err(Rejection::of_file(file, &format!("there is no {wanted} in the file")))
    } else {
        Ok(documents)
    }
}

/// The lines of a file that are not blank, at least one. The path `-` is standard input.
pub fn lines(path: &Path) -> Result<Vec<String>, Rejection> {
    let file = source::label(path);
    let text = source::decode(&source::read(path)?, &file)?;
    // Files that were joined keep a byte-order mark at each seam.
    let unmarked = text.lines().map(|line| line.trim_start_matches(source::BYTE_ORDER_MARK));
    let lines: Vec<_> =
        unmarked.filter(|line| !line.trim().is_empty()).map(str::to_owned).collect();
    if lines.is_empty() {
        return Err(Rejection::of_file(&file, "the file is empty, or has only blank lines"));
    }
    Ok(lines)
}

/// YAML that [`parse`] reads as the same job.
pub fn print(job: &JobSpec) -> String {
    serde_saphyr::to_string(job).expect("a job is made of text, numbers, lists and maps")
}

/// YAML that [`parse_for`] reads as the same queue.
pub fn print_queue(queue: &QueueSpec) -> String {
    let fields = serde_saphyr::to_string(queue).expect("a queue is made of text, numbers and maps");
    format!("kind: queue\n{fields}")
}

fn documents_in(
    text: &str,
    purpose: Purpose,
    default_name: &Name,
    faults: &mut Faults,
) -> Vec<Document> {
    let mut nodes = yaml::Documents::new(text);
    let mut documents = Vec::new();
    let (mut tasks, mut queues) = (0, BTreeSet::new());
    while !faults.is_full()
        && let Some(node) = nodes.next(faults)
    {
        let Some(document) = document::read(&node, purpose, default_name, faults) else { continue };
        match &document {
            Document::Job(job) => tasks += job.tasks.len(),
            Document::Queue(QueueSpec { name, .. }) => {
                if !queues.insert(name.clone()) {
                    let message = format!("the queue `{name}` is in the file twice");
                    faults.add(node.locate(&["name".into()]), &[], message);
                }
            }
        }
        documents.push(document);
        if documents.len() > limits::JOBS || tasks > limits::TASKS {
            let (jobs, tasks) = (limits::JOBS, limits::TASKS);
            let message = format!("a file is over the limit of {jobs} jobs or {tasks} tasks");
            faults.add(node.at, &[], message);
            break;
        }
    }
    documents
}
