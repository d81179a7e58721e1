//! Giving a log's old frames back to the disk, which any of its writers may do.

use std::{
    fs::{File, TryLockError},
    io,
    ops::Range,
    path::{Path, PathBuf},
    time::Instant,
};

use ganger_linux::disk::allocated;
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
};

use super::{
    Limit, Reader,
    attachment::{AttachedReader, Client},
    gaps::{Fate, Gaps},
};

/// A hole that grows is punched again from this far back, since a block or page that an earlier
/// punch covered only in part was not freed.
const OVERLAP: u64 = 2 << 20;
const SMALLEST_STEP: u64 = 64 << 10;

/// How full a log is after [`Trimmer::trim`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fullness {
    WithinLimit,
    /// The log is over its limit until the attached client has read on, or another writer has trimmed it.
    MustWait,
    /// The log is over its limit by `excess` bytes, on a file system that cannot punch holes.
    Untrimmable {
        limit: u64,
        excess: u64,
    },
}

pub(super) struct Trimmer {
    path: PathBuf,
    limit: Limit,
    /// This is as of the last look at the [`Gaps`], which other writers may have moved on.
    decided_to: u64,
    reader: AttachedReader,
}

impl Trimmer {
    pub fn new(path: PathBuf, limit: Limit) -> Self {
        Self { path, limit, decided_to: 0, reader: AttachedReader::default() }
    }

    pub fn trim(&mut self, log: &File, now: Instant) -> io::Result<Fullness> {
        let file = log.metadata()?;
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let limit = self.limit.bytes(folder, allocated(&file));
        let old_to = file.len().saturating_sub(limit);
        if old_to < self.decided_to + step(limit) {
            return Ok(Fullness::WithinLimit);
        }
        let sent_to = match self.reader.look(&self.path, now) {
            Some(Client::Elsewhere) => return Ok(Fullness::WithinLimit),
            Some(Client::At(offset)) => Some(offset),
            None => None,
        };
        if !can_punch_holes(log, file.len()) {
            // The log is the only way to an attached client, so it has to take everything.
            let untrimmable = Fullness::Untrimmable { limit, excess: old_to };
            return Ok(if sent_to.is_some() { Fullness::WithinLimit } else { untrimmable });
        }
        // What was sent may not have arrived, and is asked for again after a restart.
        let received_to = sent_to.map_or(u64::MAX, |offset| offset.saturating_sub(limit / 2));

        if let Err(TryLockError::WouldBlock) = log.try_lock() {
            return Ok(Fullness::MustWait);
        }
        let trimmed = self.trim_to(log, old_to.min(received_to), limit);
        let _ = log.unlock();
        trimmed?;
        let is_behind = received_to < old_to && old_to >= self.decided_to + step(limit);
        Ok(if is_behind { Fullness::MustWait } else { Fullness::WithinLimit })
    }

    /// Decides the fate of the frames that end before `end`, if they are enough to be worth it.
    fn trim_to(&mut self, log: &File, end: u64, limit: u64) -> io::Result<()> {
        let mut gaps = Gaps::load(&self.path);
        self.decided_to = gaps.decided_to;
        if end < gaps.decided_to + step(limit) {
            return Ok(());
        }
        let earliest = gaps.decided_to.saturating_sub(OVERLAP);
        let mut holes: Vec<Range<u64>> = Vec::new();
        let mut reader = Reader::open(&self.path, gaps.decided_to)?;
        while let Some((source, frame)) = reader.skim()?.filter(|(_, frame)| frame.end <= end) {
            if gaps.decide(source, frame.clone(), limit / 2) == Fate::Dropped {
                let start = gaps.open_hole.unwrap_or(frame.start).max(earliest);
                holes.pop_if(|hole| hole.start == start);
                holes.push(start..frame.end);
            }
        }
        // The record comes first, so that a reader who meets a hole can tell whose it is. A full
        // disk may refuse the record, and needs the holes all the more.
        let stored = gaps.store(&self.path);
        for hole in holes {
            punch(log, hole)?;
        }
        self.decided_to = gaps.decided_to;
        stored
    }
}

/// How far a log grows past its limit before it is trimmed.
fn step(limit: u64) -> u64 {
    (limit / 16).max(SMALLEST_STEP)
}

fn punch(log: &File, hole: Range<u64>) -> rustix::io::Result<()> {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    fallocate(log, flags, hole.start, hole.end - hole.start)
}

/// The trial hole lies far beyond the log's end, where no writer can have got to meanwhile.
fn can_punch_holes(log: &File, length: u64) -> bool {
    let beyond = length + (1 << 30);
    punch(log, beyond..beyond + 1) != Err(Errno::OPNOTSUPP)
}
