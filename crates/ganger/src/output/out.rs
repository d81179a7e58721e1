//! Writing to standard output and error, without a panic when they are closed.

use std::fmt::Display;

use ganger_api::Stream;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    stdio,
};
use serde::Serialize;

use crate::error::{Error, Exit, Result};

/// Writes bytes as they are, unbuffered.
pub fn write(stream: Stream, mut bytes: &[u8]) -> Result<()> {
    let fd = match stream {
        Stream::Stdout => stdio::stdout(),
        Stream::Stderr => stdio::stderr(),
    };
    while !bytes.is_empty() {
        let written = match rustix::io::write(fd, bytes) {
            // Another program that shares the pipe may have made it non-blocking.
            Err(Errno::AGAIN) => poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None).map(|_| 0),
            written => written,
        };
        match written {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            Err(Errno::PIPE) => return Err(Error::OutputClosed),
            Err(error) => return Err(Error::failed(format!("cannot write the output: {error}"))),
        }
    }
    Ok(())
}

/// Prints lines of a command's result.
pub fn print(text: impl Display) -> Result<()> {
    write(Stream::Stdout, harmless_lines(text).as_bytes())
}

/// Prints a value on one line.
pub fn json(value: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value).map_err(Error::failed)?;
    line.push(b'\n');
    write(Stream::Stdout, &line)
}

/// Prints Ganger's own remarks, whose loss stops nothing.
pub fn note(text: impl Display) {
    let _ = write(Stream::Stderr, harmless_lines(text).as_bytes());
}

pub fn warn(text: impl Display) {
    note(format_args!("ganger: warning: {text}"));
}

/// Tells the user of an error, and gives the status to exit with.
pub fn report(error: impl Into<Error>) -> Exit {
    let error = error.into();
    match &error {
        Error::OutputClosed => {}
        Error::Rejected(problems) => note(problems.trim_end()),
        _ => note(format_args!("ganger: {error}")),
    }
    error.exit()
}

/// Ignores a closed output, in commands whose work and exit status matter even if nobody reads.
pub fn even_if_unread(printed: Result<()>) -> Result<()> {
    match printed {
        Err(Error::OutputClosed) => Ok(()),
        other => other,
    }
}

/// One line, in which characters that a terminal would act on are spelt out.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_text {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn harmless_lines(text: impl Display) -> String {
    text.to_string().lines().map(|line| harmless(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(harmless("é\u{1b}[2J\n\u{9b}\u{202e}"), r"é\u{1b}[2J\n\u{9b}\u{202e}");
        assert_eq!(harmless_lines("a\rb\nc"), "a\\rb\nc\n");
    }
}
