//! Reads and prints job files.
//!
//! Bytes become text, text becomes a tree that remembers positions, and the tree becomes jobs,
//! services and queues. Reading goes on past a mistake, so that a [`Rejection`] names every problem
//! with its line.
//!
//! The parts, from the bottom up:
//!
//! - [`limits`]: the stated bounds on a file.
//! - `rejection`: collecting problems, and showing them with their lines.
//! - `source`: from paths and bytes to text.
//! - `sheet`: from a CSV or TSV file to the items of a task.
//! - `yaml`: from text to trees.
//! - `reader`: from a tree to any type of the model, by that type's own `Deserialize`.
//! - `native`: Ganger's own documents, and the short forms that they allow.
//! - `lint`: warnings about what is valid but probably not meant.
//! - `load`: whole files, in which native documents and Kubernetes manifests may refer to each
//!   other.
//! - `print`, `schema` and `settings`: printing, the JSON Schema, and files of settings.

pub mod limits;
mod lint;
mod load;
mod native;
mod print;
mod reader;
mod rejection;
mod schema;
mod settings;
mod sheet;
mod source;
mod yaml;

pub use ganger_manifest::Definition;
use ganger_spec::JobSpec;

pub use crate::{
    load::{Contents, Purpose, ReadOptions, Report, examine, parse_together},
    native::Document,
    print::{print, print_manifest, print_queue},
    rejection::{Located, Rejection},
    schema::schema,
    settings::{SettingKind, settings},
    sheet::Sheet,
    source::{Source, lines, read_all},
};

/// The valid jobs in a file, at least one. `file` appears in problems, and its stem names a job
/// that has no `name`.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<JobSpec>, Rejection> {
    Ok(parse_for(Purpose::Submit, bytes, file)?.into_iter().filter_map(Document::job).collect())
}

/// The valid documents in a file, of the kinds that `purpose` takes.
pub fn parse_for(purpose: Purpose, bytes: &[u8], file: &str) -> Result<Vec<Document>, Rejection> {
    Ok(Source::decode(bytes, file)?.parse(&purpose.into())?.documents)
}
