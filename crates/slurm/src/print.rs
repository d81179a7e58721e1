//! Writing to standard output and error, without a panic when they are closed.

use std::{
    fmt::Display,
    io::{self, Write},
};

use crate::error::Result;

/// Prints a command's result. A reader that has gone, as `head` does, is no error.
pub fn out(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.to_string().as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints one line on standard error, in one write, so that it stays whole among a job's output.
pub fn note(line: impl Display) {
    let line = harmless(line.to_string()) + "\n";
    let _ = io::stderr().write_all(line.as_bytes());
}

/// The text with its control characters spelt out. Another user's job name can then neither
/// command a terminal nor pass for a further row.
pub fn harmless(text: String) -> String {
    if !text.contains(char::is_control) {
        return text;
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// What the C library says of an error, without the number that Rust adds.
pub fn os_words(error: &io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().into()
}
