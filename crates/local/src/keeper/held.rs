//! The attempts that a keeper holds, and recording their progress for the journal and the engine.

use std::{
    collections::BTreeMap,
    io, mem,
    path::Path,
    time::{Duration, Instant},
};

use ganger_engine::{AllocationId, AttemptId, Obstacle};
use ganger_spec::JobId;

use crate::{
    process::Process,
    protocol::{
        Progress, Status,
        journal::{self, Cell, Entry, Journal},
    },
};

/// How long the update for a success may wait for others to be sent with it.
const BATCH_DELAY: Duration = Duration::from_millis(10);

/// Every attempt that a keeper has been given and not told to forget. A change of progress goes to
/// the journal at once, and into a batch of updates for the engine.
pub struct HeldAttempts {
    journal: Journal,
    attempts: BTreeMap<AttemptId, Held>,
    updates: Vec<Status>,
    updates_due: Option<Instant>,
}

struct Held {
    entry: Entry,
    /// `None` until the start has been noted.
    cell: Option<Cell>,
    /// Whether the journal lags behind the entry. Where files are copied on write, a rewrite needs
    /// room.
    unwritten: bool,
}

impl HeldAttempts {
    pub fn new(journal: Journal) -> Self {
        Self { journal, attempts: BTreeMap::new(), updates: Vec::new(), updates_due: None }
    }

    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
    }

    pub fn holds(&self, attempt: AttemptId) -> bool {
        self.attempts.contains_key(&attempt)
    }

    /// Whether the allocation has an attempt behind which nothing may start.
    pub fn is_halted(&self, allocation: AllocationId) -> bool {
        self.statuses()
            .any(|status| status.allocation == allocation && status.progress.halts_allocation())
    }

    pub fn admit(&mut self, attempt: AttemptId, allocation: AllocationId, job: JobId) {
        let status = Status { attempt, allocation, progress: Progress::Queued };
        let entry = Entry { status, job, mains: Vec::new() };
        self.attempts.insert(attempt, Held { entry, cell: None, unwritten: false });
    }

    /// Notes that the attempt is about to be executed. On failure it must not be.
    pub fn note_start(&mut self, attempt: AttemptId, progress: Progress) -> io::Result<()> {
        let held = self.attempts.get_mut(&attempt).expect("a queued attempt is held");
        held.entry.status.progress = progress;
        match self.journal.add(&held.entry) {
            Ok(cell) => {
                held.cell = Some(cell);
                Ok(())
            }
            Err(error) => {
                held.entry.status.progress = Progress::Queued;
                Err(error)
            }
        }
    }

    /// Takes back the note of a start that came to nothing, and says what the attempt waits for.
    pub fn hold_up(&mut self, attempt: AttemptId, obstacle: Obstacle) {
        let held = self.attempts.get_mut(&attempt).expect("a queued attempt is held");
        if let Some(cell) = held.cell.take() {
            self.journal.erase(cell);
        }
        self.record(attempt, Progress::HeldUp(obstacle), Vec::new());
    }

    /// Records an attempt's progress, and the main processes by which its others can be found.
    pub fn record(&mut self, attempt: AttemptId, mut progress: Progress, mut mains: Vec<Process>) {
        let held = self.attempts.get_mut(&attempt).expect("an attempt is held until it is final");
        let can_wait = progress.is_final() && !progress.halts_allocation();
        mains.truncate(journal::MAX_PROCESSES);
        progress.truncate_text(journal::MAX_TEXT_BYTES);
        held.entry.mains = mains;
        held.entry.status.progress = progress;
        held.write(&self.journal);
        self.updates.push(held.entry.status.clone());
        let now = Instant::now();
        self.updates_due =
            Some(if can_wait { self.updates_due.unwrap_or(now + BATCH_DELAY) } else { now });
    }

    pub fn forget(&mut self, attempt: AttemptId) {
        if self.attempts.get(&attempt).is_some_and(|held| held.entry.status.progress.is_final())
            && let Some(Held { cell: Some(cell), .. }) = self.attempts.remove(&attempt)
        {
            self.journal.erase(cell);
        }
    }

    pub fn updates_due(&self) -> Option<Instant> {
        self.updates_due
    }

    pub fn take_updates(&mut self) -> Vec<Status> {
        self.updates_due = None;
        mem::take(&mut self.updates)
    }

    /// The status of every attempt, for an engine that has just connected. No updates are left.
    pub fn take_everything(&mut self) -> Vec<Status> {
        self.take_updates();
        self.statuses().cloned().collect()
    }

    pub fn restore_journal(&mut self, path: &Path) -> io::Result<()> {
        self.journal.restore(path)
    }

    /// Writes what the journal lacks, and says whether it now has every ending, so that the keeper
    /// may exit.
    pub fn persist(&mut self) -> bool {
        for held in self.attempts.values_mut().filter(|held| held.unwritten) {
            held.write(&self.journal);
        }
        // Without the sync, the entries still outlast anything short of a loss of power.
        let _ = self.journal.sync();
        self.attempts.values().all(|held| !held.unwritten)
    }

    fn statuses(&self) -> impl Iterator<Item = &Status> {
        self.attempts.values().map(|held| &held.entry.status)
    }
}

impl Held {
    fn write(&mut self, journal: &Journal) {
        self.unwritten = self.cell.is_some_and(|cell| journal.rewrite(cell, &self.entry).is_err());
    }
}
