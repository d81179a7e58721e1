//! Snapshots and outputs, as tar archives: making them, checking them and unpacking them.
//!
//! Whoever made an archive, or owns a folder, may have put anything there. So all paths are opened
//! from a [`Root`], which follows no link.

mod delete;
mod limits;
pub mod outputs;
mod read;
mod root;
mod shelf;
pub mod snapshot;
#[cfg(test)]
mod tests;
mod unpack;
mod write;

use std::{io, path::Path};

pub use delete::delete;
pub use limits::Limits;
pub use root::Root;
pub use shelf::{Shelf, Source, publish};
pub use unpack::{Stamps, unpack};

/// Makes an error name the path that it is about.
fn about<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{path:?}: {error}"))
    }
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}
