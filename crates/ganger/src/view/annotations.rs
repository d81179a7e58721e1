//! What `logs` adds to tasks' output: the times of lines, and marks where attempts begin.

use std::collections::{HashMap, HashSet};

use ganger_api::{Chunk, Stream};
use ganger_spec::Name;
use jiff::tz::TimeZone;

use super::words;
use crate::error::{Error, Result};

/// Puts before each line the time at which it began, in this machine's zone.
pub struct Timestamps {
    zone: TimeZone,
    /// The task, index, attempt and stream of each line that has begun and not ended.
    open_lines: HashSet<(Name, u32, u32, Stream)>,
}

impl Timestamps {
    pub fn new() -> Self {
        Self { zone: TimeZone::system(), open_lines: HashSet::new() }
    }

    pub fn add_to(&mut self, mut chunk: Chunk) -> Result<Chunk> {
        let source = (chunk.task.clone(), chunk.index, chunk.attempt, chunk.stream);
        let mut is_open = self.open_lines.remove(&source);
        let Some(at) = chunk.at else { return Ok(chunk) };
        let stamp = at.to_zoned_datetime(self.zone.clone()).strftime("%FT%T%.3f%:z ").to_string();
        let bytes = chunk.clone().into_bytes().map_err(Error::failed)?;
        let mut stamped = Vec::with_capacity(bytes.len());
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !is_open {
                stamped.extend_from_slice(stamp.as_bytes());
            }
            stamped.extend_from_slice(piece);
            is_open = !piece.ends_with(b"\n");
        }
        if is_open {
            self.open_lines.insert(source);
        }
        (chunk.text, chunk.base64) = Chunk::encode(stamped);
        Ok(chunk)
    }
}

/// Finds the chunks with which attempts begin.
pub struct AttemptMarks {
    /// Attempts with a lower number get no mark.
    first_marked: u32,
    /// The attempt of each replica that was marked last.
    marked: HashMap<(Name, u32), u32>,
}

impl AttemptMarks {
    pub fn from_attempt(first_marked: u32) -> Self {
        Self { first_marked, marked: HashMap::new() }
    }

    /// The line that goes before this chunk, if it is the first of its attempt.
    pub fn before(&mut self, chunk: &Chunk) -> Option<String> {
        let Chunk { task, index, attempt, replicas, .. } = chunk;
        if *attempt < self.first_marked
            || self.marked.insert((task.clone(), *index), *attempt) == Some(*attempt)
        {
            return None;
        }
        let replica = words::replica(task, *index, *replicas == 1);
        Some(format!("ganger: attempt {attempt} of {replica}"))
    }
}
