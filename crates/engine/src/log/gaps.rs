//! The record of whose output a log has lost, and the rule for whose it keeps.

use std::{
    fs::{self, File},
    io::{self, Write},
    ops::Range,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Source;

/// The record is rewritten whole, so it holds only the attempts that wrote last.
const MOST_ATTEMPTS: usize = 1024;
/// A frame that stays amid holes keeps a whole block of the disk.
const BLOCK: u64 = 4 << 10;
/// An attempt may keep this fraction of the budget that is left, so some is left for the next.
const SHARE_OF_BUDGET: u64 = 8;

pub(super) fn path(log: &Path) -> PathBuf {
    log.with_extension("gaps")
}

pub(super) fn draft_path(log: &Path) -> PathBuf {
    log.with_extension("gaps.new")
}

/// What has become of the part of a log that is too old for its limit.
///
/// That part has a budget of its own, from which each attempt keeps its first frames. An attempt
/// that writes little thus keeps everything, however much its siblings write. One that has used
/// its share loses all its further frames as they grow old, so its output has a single gap.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Gaps {
    /// Every frame before this offset has been kept for good, or dropped.
    pub decided_to: u64,
    /// Where the hole begins that ends at `decided_to`, if one does.
    pub open_hole: Option<u64>,
    /// The budget that is used.
    kept: u64,
    attempts: Vec<Share>,
    /// Between these offsets, attempts lost output that are no longer in `attempts`.
    unattributed: Option<Range<u64>>,
}

/// What has become of one attempt's old frames.
#[derive(Debug, Serialize, Deserialize)]
struct Share {
    source: Source,
    kept: u64,
    /// The range from the attempt's first dropped frame to the end of its last.
    gap: Option<Range<u64>>,
    last_seen: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Kept,
    Dropped,
}

impl Gaps {
    /// A log that has lost nothing has no record.
    pub fn load(log: &Path) -> Self {
        let json = fs::read(path(log)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    /// Replaces the record in one step. The caller holds the log's lock.
    pub fn store(&self, log: &Path) -> io::Result<()> {
        let draft = draft_path(log);
        let mut options = File::options();
        let mut file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        let stored =
            file.write_all(&serde_json::to_vec(self)?).and_then(|()| fs::rename(&draft, path(log)));
        if stored.is_err() {
            let _ = fs::remove_file(draft);
        }
        stored
    }

    /// Decides the fate of the next frame. `budget` is for all old frames together.
    pub fn decide(&mut self, source: Source, frame: Range<u64>, budget: u64) -> Fate {
        let allowance = budget.saturating_sub(self.kept) / SHARE_OF_BUDGET;
        let size = frame.end - frame.start;
        self.decided_to = frame.end;

        let share = self.share_of(source);
        share.last_seen = frame.end;
        if share.gap.is_some() || share.kept >= allowance {
            share.gap.get_or_insert(frame.clone()).end = frame.end;
            self.open_hole.get_or_insert(frame.start);
            return Fate::Dropped;
        }
        share.kept += size;
        self.kept += if self.open_hole.take().is_some() { size + BLOCK } else { size };
        Fate::Kept
    }

    /// The attempts whose gaps end in `hole`.
    pub fn ending_in(&self, hole: &Range<u64>) -> impl Iterator<Item = Source> {
        let ends_here = |share: &&Share| {
            share.gap.as_ref().is_some_and(|gap| hole.start < gap.end && gap.end <= hole.end)
        };
        self.attempts.iter().filter(ends_here).map(|share| share.source)
    }

    /// Whether the hole may have held output of attempts that this record does not name.
    pub fn is_unattributed(&self, hole: &Range<u64>) -> bool {
        let overlaps = |range: &Range<u64>| range.start < hole.end && hole.start < range.end;
        hole.end > self.decided_to || self.unattributed.as_ref().is_some_and(overlaps)
    }

    fn share_of(&mut self, source: Source) -> &mut Share {
        if let Some(position) = self.attempts.iter().rposition(|share| share.source == source) {
            return &mut self.attempts[position];
        }
        if self.attempts.len() >= MOST_ATTEMPTS {
            self.forget_older_half();
        }
        self.attempts.push(Share { source, kept: 0, gap: None, last_seen: 0 });
        self.attempts.last_mut().expect("it was just added")
    }

    fn forget_older_half(&mut self) {
        self.attempts.sort_by_key(|share| share.last_seen);
        for gap in self.attempts.drain(..MOST_ATTEMPTS / 2).filter_map(|share| share.gap) {
            let all = self.unattributed.get_or_insert(gap.clone());
            *all = all.start.min(gap.start)..all.end.max(gap.end);
        }
    }
}
