//! Ganger's own lines in an attempt's log.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// For a runner or a cleaner, whose standard error is the attempt's log. It is one write, so that
/// no task's output lands within the line.
pub fn log_line(words: impl Display) {
    let _ = io::stderr().write_all(format!("ganger: {words}\n").as_bytes());
}
