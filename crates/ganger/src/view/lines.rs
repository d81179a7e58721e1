//! Laying out the output of replicas that write at the same time.

use std::{collections::BTreeMap, mem};

use ganger_api::{Chunk, Stream};
use ganger_spec::Name;

use super::words;
use crate::error::{Error, Result};

/// Bounds on what is held back while it waits for the end of its line.
const LONGEST_LINE: usize = 1 << 20;
const MOST_UNFINISHED_LINES: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// Byte for byte.
    Untouched,
    WholeLines,
    /// Whole lines after the name of their replica, and of its job if there are several.
    Prefixed {
        job: Option<Name>,
    },
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    task: Name,
    index: u32,
    attempt: u32,
    stderr: bool,
    alone: bool,
}

/// Passes chunks on to `sink`, in one write for each.
pub struct LineWriter<Sink> {
    layout: Layout,
    sink: Sink,
    unfinished: BTreeMap<Source, Vec<u8>>,
}

impl<Sink: FnMut(Stream, &[u8]) -> Result<()>> LineWriter<Sink> {
    pub fn new(layout: Layout, sink: Sink) -> Self {
        Self { layout, sink, unfinished: BTreeMap::new() }
    }

    pub fn write(&mut self, chunk: Chunk) -> Result<()> {
        let Chunk { index, attempt, stream, replicas, .. } = chunk;
        let (stderr, alone) = (stream == Stream::Stderr, replicas == 1);
        let source = Source { task: chunk.task.clone(), index, attempt, stderr, alone };
        let bytes = chunk.into_bytes().map_err(Error::failed)?;
        if self.layout == Layout::Untouched {
            return (self.sink)(stream, &bytes);
        }

        let mut lines = self.unfinished.remove(&source).unwrap_or_default();
        let held = lines.len();
        lines.extend_from_slice(&bytes);
        let rest = match memchr::memrchr(b'\n', &bytes) {
            Some(last) => lines.split_off(held + last + 1),
            None if lines.len() > LONGEST_LINE => Vec::new(),
            None => mem::take(&mut lines),
        };
        self.emit(&source, &lines)?;
        if !rest.is_empty() {
            self.flush_down_to(MOST_UNFINISHED_LINES)?;
            self.unfinished.insert(source, rest);
        }
        Ok(())
    }

    /// Ends the lines that their writers left open.
    pub fn finish(mut self) -> Result<()> {
        self.flush_down_to(0)
    }

    fn flush_down_to(&mut self, count: usize) -> Result<()> {
        while self.unfinished.len() > count
            && let Some((source, line)) = self.unfinished.pop_first()
        {
            self.emit(&source, &line)?;
        }
        Ok(())
    }

    fn emit(&mut self, source: &Source, lines: &[u8]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let replica = || words::replica(&source.task, source.index, source.alone);
        let prefix = match &self.layout {
            Layout::Prefixed { job: Some(job) } => format!("{job}/{} | ", replica()),
            Layout::Prefixed { job: None } => format!("{} | ", replica()),
            Layout::Untouched | Layout::WholeLines => String::new(),
        };
        let mut laid_out = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            laid_out.extend_from_slice(prefix.as_bytes());
            laid_out.extend_from_slice(line);
        }
        if !laid_out.ends_with(b"\n") {
            laid_out.push(b'\n');
        }
        (self.sink)(if source.stderr { Stream::Stderr } else { Stream::Stdout }, &laid_out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(layout: Layout) -> Vec<u8> {
        let mut written = Vec::new();
        let mut writer = LineWriter::new(layout, |_, bytes: &[u8]| {
            written.extend_from_slice(bytes);
            Ok(())
        });
        for (index, bytes) in [(0, &b"a"[..]), (1, b"x\n\xff"), (0, b"b\nc\n")] {
            let (text, base64) = Chunk::encode(bytes.to_vec());
            let (task, stream, next) = ("t".parse().unwrap(), Stream::Stdout, String::new());
            let chunk = Chunk { task, index, replicas: 2, attempt: 1, stream, next, text, base64 };
            writer.write(chunk).unwrap();
        }
        writer.finish().unwrap();
        written
    }

    #[test]
    fn lines_of_different_replicas_never_mix() {
        assert_eq!(laid_out(Layout::WholeLines), b"x\nab\nc\n\xff\n");
        assert_eq!(
            laid_out(Layout::Prefixed { job: None }),
            b"t[1] | x\nt[0] | ab\nt[0] | c\nt[1] | \xff\n"
        );
    }

    #[test]
    fn untouched_output_gains_nothing() {
        assert_eq!(laid_out(Layout::Untouched), b"ax\n\xffb\nc\n");
    }
}
