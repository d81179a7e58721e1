//! Laying out the output of replicas that write at the same time.

use std::{collections::BTreeMap, mem, pin::pin, time::Duration};

use ganger_api::{Chunk, Stream};
use ganger_spec::Name;
use tokio::time::{Instant, timeout};

use super::words;
use crate::error::{Error, Result};

/// Bounds on what is held back while it waits for the end of its line.
const LONGEST_LINE: usize = 1 << 20;
const MOST_UNFINISHED_LINES: usize = 4096;
const MOST_UNFINISHED_BYTES: usize = 16 << 20;

/// How often lines that are held back are looked at. A progress bar is then shown as it is.
const SWEEP_PERIOD: Duration = Duration::from_millis(500);
/// A prefixed line is ended for its writer after this many sweeps without more of it.
const SILENT_SWEEPS: u32 = 3;
/// The wait before a progress bar is first shown, in which its line may still end.
const FIRST_DRAW: Duration = Duration::from_millis(50);

/// How much is done to tasks' output on its way through.
#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// Byte for byte.
    Untouched,
    /// Each line is held back until it has ended.
    WholeLines,
    /// Whole lines after the name of their replica, and of its job if there are several.
    Prefixed { job: Option<Name> },
}

/// One stream of one attempt. The order keeps a replica's attempts together, earliest first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    task: Name,
    index: u32,
    attempt: u32,
    stderr: bool,
    alone: bool,
}

impl Source {
    fn of(chunk: &Chunk) -> Self {
        Self {
            task: chunk.task.clone(),
            index: chunk.index,
            attempt: chunk.attempt,
            stderr: chunk.stream == Stream::Stderr,
            alone: chunk.replicas == 1,
        }
    }
}

/// A line whose end has not come yet.
#[derive(Default)]
struct Unfinished {
    bytes: Vec<u8>,
    silent_sweeps: u32,
    /// The line redraws itself with carriage returns, and may never end.
    is_bar: bool,
}

/// Passes chunks of output on to `sink`, in one write for each.
///
/// Unless the layout is untouched, lines of different replicas never mix, and the memory that
/// unfinished lines take is bounded.
pub struct LineWriter<Sink> {
    layout: Layout,
    sink: Sink,
    unfinished: BTreeMap<Source, Unfinished>,
    unfinished_bytes: usize,
    until_sweep: Duration,
    /// Untouched output has stopped in the middle of a line.
    is_mid_line: bool,
}

impl<Sink: FnMut(Stream, &[u8]) -> Result<()>> LineWriter<Sink> {
    pub fn new(layout: Layout, sink: Sink) -> Self {
        Self {
            layout,
            sink,
            unfinished: BTreeMap::new(),
            unfinished_bytes: 0,
            until_sweep: SWEEP_PERIOD,
            is_mid_line: false,
        }
    }

    /// Waits for `next`, and meanwhile shows progress bars, and ends the lines of replicas that
    /// have gone silent. Only time spent here counts, so a slow reader of our output breaks no
    /// line.
    pub async fn wait_for<T>(
        &mut self,
        next: impl Future<Output = ganger_client::Result<T>>,
    ) -> Result<T> {
        let mut next = pin!(next);
        while self.unfinished.iter().any(|(source, line)| self.may_end_early(source, line)) {
            let began = Instant::now();
            if let Ok(output) = timeout(self.until_sweep, &mut next).await {
                self.until_sweep = self.until_sweep.saturating_sub(began.elapsed());
                return Ok(output?);
            }
            self.sweep()?;
        }
        Ok(next.await?)
    }

    pub fn write(&mut self, chunk: Chunk) -> Result<()> {
        let source = Source::of(&chunk);
        let stream = chunk.stream;
        let bytes = chunk.into_bytes().map_err(Error::failed)?;
        if self.layout == Layout::Untouched {
            self.is_mid_line = !bytes.ends_with(b"\n");
            return (self.sink)(stream, &bytes);
        }
        self.end_earlier_attempts(&source)?;

        let Unfinished { bytes: mut lines, is_bar: was_bar, .. } = self.take(&source);
        // The last state of a bar may have been shown, and its line ended, already.
        let is_ended = was_bar && lines.is_empty();
        let bytes = if is_ended { bytes.strip_prefix(b"\n").unwrap_or(&bytes) } else { &bytes };
        let held = lines.len();
        lines.extend_from_slice(bytes);
        let rest = match memchr::memrchr(b'\n', bytes) {
            Some(last) => lines.split_off(held + last + 1),
            None if lines.len() > LONGEST_LINE => Vec::new(),
            None => mem::take(&mut lines),
        };
        self.emit(&source, &lines)?;
        if !rest.is_empty() {
            self.flush_down_to(MOST_UNFINISHED_LINES)?;
            self.unfinished_bytes += rest.len();
            let added = &rest[rest.len().saturating_sub(bytes.len())..];
            let is_bar = (was_bar && lines.is_empty()) || added.contains(&b'\r');
            if is_bar && !was_bar {
                self.until_sweep = self.until_sweep.min(FIRST_DRAW);
            }
            self.unfinished.insert(source, Unfinished { bytes: rest, silent_sweeps: 0, is_bar });
        }
        Ok(())
    }

    /// Writes a line of our own to standard error, between the attempt of the `next` chunk and the
    /// one before.
    pub fn mark(&mut self, next: &Chunk, line: &str) -> Result<()> {
        self.end_earlier_attempts(&Source::of(next))?;
        let break_before = if mem::take(&mut self.is_mid_line) { "\n" } else { "" };
        (self.sink)(Stream::Stderr, format!("{break_before}{line}\n").as_bytes())
    }

    fn end_earlier_attempts(&mut self, source: &Source) -> Result<()> {
        let first_of = |attempt| Source { attempt, stderr: false, ..source.clone() };
        let earlier = self.unfinished.range(first_of(0)..first_of(source.attempt));
        self.flush(earlier.map(|(source, _)| source.clone()).collect())
    }

    /// Ends the lines that their writers left open.
    pub fn finish(mut self) -> Result<()> {
        self.flush_down_to(0)
    }

    /// Without prefixes, standard output may be data, which a pause must not change.
    fn may_end_early(&self, source: &Source, line: &Unfinished) -> bool {
        let is_shown = line.bytes.is_empty();
        let is_prefixed = matches!(self.layout, Layout::Prefixed { .. });
        !is_shown && (is_prefixed || (line.is_bar && source.stderr))
    }

    fn sweep(&mut self) -> Result<()> {
        self.until_sweep = SWEEP_PERIOD;
        for line in self.unfinished.values_mut() {
            line.silent_sweeps += 1;
        }
        let is_due = |(source, line): &(&Source, &Unfinished)| {
            self.may_end_early(source, line) && (line.is_bar || line.silent_sweeps >= SILENT_SWEEPS)
        };
        let due: Vec<_> =
            self.unfinished.iter().filter(is_due).map(|(source, _)| source.clone()).collect();
        for source in due {
            let line = self.take(&source);
            self.emit(&source, &line.bytes)?;
            if line.is_bar {
                self.unfinished
                    .insert(source, Unfinished { is_bar: true, ..Unfinished::default() });
            }
        }
        Ok(())
    }

    fn flush_down_to(&mut self, count: usize) -> Result<()> {
        while (self.unfinished.len() > count || self.unfinished_bytes > MOST_UNFINISHED_BYTES)
            && let Some(source) = self.unfinished.keys().next()
        {
            self.flush(vec![source.clone()])?;
        }
        Ok(())
    }

    fn flush(&mut self, sources: Vec<Source>) -> Result<()> {
        for source in sources {
            let line = self.take(&source);
            self.emit(&source, &line.bytes)?;
        }
        Ok(())
    }

    fn take(&mut self, source: &Source) -> Unfinished {
        let line = self.unfinished.remove(source).unwrap_or_default();
        self.unfinished_bytes -= line.bytes.len();
        line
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
            // On a terminal, what follows a carriage return is drawn over the prefix.
            for drawn in line.split_inclusive(|byte| *byte == b'\r') {
                if line == b"\n" || !matches!(drawn, b"\r" | b"\n") {
                    laid_out.extend_from_slice(prefix.as_bytes());
                }
                laid_out.extend_from_slice(drawn);
            }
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

    fn chunk(index: u32, attempt: u32, bytes: &[u8]) -> Chunk {
        let (text, base64) = Chunk::encode(bytes.to_vec());
        let task = "t".parse().unwrap();
        Chunk {
            task,
            index,
            replicas: 2,
            attempt,
            stream: Stream::Stdout,
            at: None,
            next: String::new(),
            text,
            base64,
        }
    }

    /// What is written before the output ends.
    fn written_early(chunks: impl IntoIterator<Item = Chunk>) -> Vec<u8> {
        let mut written = Vec::new();
        let mut writer = LineWriter::new(Layout::WholeLines, |_, bytes: &[u8]| {
            written.extend_from_slice(bytes);
            Ok(())
        });
        for chunk in chunks {
            writer.write(chunk).unwrap();
        }
        written
    }

    fn laid_out(layout: Layout) -> Vec<u8> {
        let mut written = Vec::new();
        let mut writer = LineWriter::new(layout, |_, bytes: &[u8]| {
            written.extend_from_slice(bytes);
            Ok(())
        });
        for (index, bytes) in [(0, &b"a"[..]), (1, b"x\n\xff"), (0, b"b\nc\n")] {
            writer.write(chunk(index, 1, bytes)).unwrap();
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
    fn a_later_attempt_ends_the_line_of_an_earlier_one() {
        let chunks = [chunk(0, 1, b"other"), chunk(1, 1, b"first"), chunk(1, 2, b"second\n")];
        assert_eq!(written_early(chunks), b"first\nsecond\n");
    }

    #[test]
    fn what_is_held_back_is_bounded() {
        let line = vec![b'x'; LONGEST_LINE];
        let written = written_early((0..20).map(|index| chunk(index, 1, &line)));
        assert!(20 * LONGEST_LINE - written.len() <= MOST_UNFINISHED_BYTES + LONGEST_LINE);
    }

    #[test]
    fn untouched_output_gains_nothing() {
        assert_eq!(laid_out(Layout::Untouched), b"ax\n\xffb\nc\n");
    }
}
