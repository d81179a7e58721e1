//! Reads jobs' logs for clients.

mod selection;
mod tail;
mod tailer;

use std::{io, path::Path};

use ganger_core::{Ending, FailedReplica};
use ganger_engine::log;
use ganger_spec::JobId;
pub use selection::Selection;
pub use tailer::Tailer;

const LAST_LINES: usize = 10;
const LONGEST_LINE: usize = 400;
const TAIL_BYTES: usize = 16 << 10;

/// The end of a failed attempt's output, as a terminal would have left it.
pub fn last_lines(
    logs: &Path,
    job: JobId,
    failed: &FailedReplica,
    ending: &Ending,
) -> io::Result<Vec<String>> {
    let mut reader = log::Reader::open(log::path(logs, job), ending.log_tail)?;
    reader.stop_at(ending.log[1]);
    let source = (failed.task, failed.index, failed.attempt);
    let mut bytes = Vec::new();
    while let Some(frame) =
        reader.read(|task, index, attempt| (task, index, attempt) == source, true)?
    {
        bytes.extend(frame.bytes);
        bytes.drain(..bytes.len().saturating_sub(TAIL_BYTES));
    }
    let shown = |line: &str| {
        let last_drawn = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        last_drawn.chars().take(LONGEST_LINE).collect()
    };
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<String> =
        text.trim_end().lines().rev().take(LAST_LINES).map(shown).collect();
    lines.reverse();
    Ok(lines)
}
