//! The errors of this crate, which are all [`io::Error`]s.

use std::{io, path::Path};

/// Makes an error name the path that it is about.
pub fn about<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> io::Error {
    move |error| {
        let error = error.into();
        io::Error::new(error.kind(), format!("{path:?}: {error}"))
    }
}

/// The error for an archive or a path that is refused.
pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}
