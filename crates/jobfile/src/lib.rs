//! Reads and prints job files.
//!
//! Bytes become text (`source`), text becomes a tree that remembers positions (`yaml`, `tree`),
//! and the tree becomes jobs and queues (`document`, or `manifests` if it is foreign). What is
//! wrong on the way ends up in a [`Rejection`].

mod contents;
mod document;
mod fields;
mod job;
mod json;
pub mod limits;
mod manifests;
mod placement;
mod pod;
mod queue;
mod reader;
mod rejection;
mod schema;
mod secrecy;
mod service;
mod settings;
mod source;
mod task;
mod team;
mod tree;
mod typed;
mod yaml;

use std::path::Path;

pub use ganger_manifest::Definition;
use ganger_spec::{JobSpec, QueueSpec};

pub use crate::{
    contents::{Contents, Purpose, Setting, Source},
    document::Document,
    rejection::{Located, Rejection},
    schema::schema,
    settings::{Takes, settings},
};

/// The valid jobs in a file, at least one. `file` appears in problems, and its stem names a job
/// that has no `name`.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<JobSpec>, Rejection> {
    Ok(parse_for(Purpose::Submit, bytes, file)?.into_iter().filter_map(Document::job).collect())
}

/// Like [`parse`], for the kinds of document that `purpose` takes.
pub fn parse_for(purpose: Purpose, bytes: &[u8], file: &str) -> Result<Vec<Document>, Rejection> {
    Ok(Source::decode(bytes, file)?.parse(&purpose.into())?.documents)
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

/// YAML that Kubernetes' tools read as the same object.
pub fn print_manifest(object: &serde_json::Value) -> String {
    serde_saphyr::to_string(object).expect("JSON is made of text, numbers, lists and maps")
}
