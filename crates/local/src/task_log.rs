//! Ganger's own lines in an attempt's log.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// Writes a line to standard error, which in a runner or a cleaner is the attempt's log. The line
/// is one write, so that no task's output lands within it.
pub fn log_line(words: impl Display) {
    let _ = io::stderr().write_all(format!("ganger: {words}\n").as_bytes());
}
