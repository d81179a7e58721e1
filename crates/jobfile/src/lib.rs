//! Reads and prints job files.
//!
//! Bytes become text (`source`), text becomes a tree that remembers positions (`yaml`, `tree`),
//! and the tree becomes jobs and queues (`document`, or `manifests` if it is foreign). What is
//! wrong on the way ends up in a [`Rejection`].

mod contents;
mod document;
mod fields;
mod files;
mod job;
mod json;
pub mod limits;
mod literals;
mod manifests;
mod order;
mod placement;
mod pod;
mod print;
mod python_path;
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

pub use ganger_manifest::Definition;
use ganger_spec::JobSpec;

pub use crate::{
    contents::{Contents, Purpose, Report, Setting, examine, parse_together},
    document::Document,
    files::read_all,
    print::{print, print_manifest, print_queue},
    rejection::{Located, Rejection},
    schema::schema,
    settings::{Takes, settings},
    source::{Source, lines},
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
