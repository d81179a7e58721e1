//! Snapshots and outputs, as tar archives: making them, checking them and unpacking them.
//!
//! Whoever made an archive, or owns a folder, may have put anything there. So all paths are opened
//! from a [`Root`], which follows no link.
//!
//! The parts, from the bottom up:
//!
//! - `errors`, `limits`: how a refusal is worded, and how large an archive may be.
//! - `root`: a folder from which no link is followed.
//! - `delete`: deletes a tree that a task may still be changing.
//! - `read`, `write`, `unpack`: between a tar stream and a folder.
//! - `snapshot`, `outputs`: the two kinds of archive.
//! - `store`: where the server keeps them.

mod delete;
mod errors;
mod limits;
pub mod outputs;
mod read;
mod root;
pub mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod unpack;
mod write;

pub use delete::delete;
pub use limits::Limits;
pub use root::Root;
pub use store::{ArchiveStore, Source, publish};
pub use unpack::{Stamps, unpack};
