//! The attempts that a keeper holds, and the telling of them to the journal and the engine.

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

/// How long news of a success may wait for company.
const BATCH_DELAY: Duration = Duration::from_millis(10);

pub struct HeldAttempts {
    journal: Journal,
    held: BTreeMap<AttemptId, Held>,
    updates: Vec<Status>,
    updates_due: Option<Instant>,
}

struct Held {
    entry: Entry,
    /// `None` until the start has been noted.
    cell: Option<Cell>,
    /// The journal lags behind the entry. Where files are copied on write, a rewrite needs room.
    unwritten: bool,
}

impl HeldAttempts {
    pub fn new(journal: Journal) -> Self {
        Self { journal, held: BTreeMap::new(), updates: Vec::new(), updates_due: None }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn holds(&self, attempt: AttemptId) -> bool {
        self.held.contains_key(&attempt)
    }

    pub fn is_halted(&self, allocation: AllocationId) -> bool {
        self.statuses()
            .any(|status| status.allocation == allocation && status.progress.halts_allocation())
    }

    pub fn admit(&mut self, attempt: AttemptId, allocation: AllocationId, job: JobId) {
        let status = Status { attempt, allocation, progress: Progress::Queued };
        let entry = Entry { status, job, mains: Vec::new() };
        self.held.insert(attempt, Held { entry, cell: None, unwritten: false });
    }

    /// Notes that the attempt is about to be executed. On failure it must not be.
    pub fn note_start(&mut self, attempt: AttemptId, progress: Progress) -> io::Result<()> {
        let held = self.held.get_mut(&attempt).expect("a queued attempt is held");
        held.entry.status.progress = progress;
        let noted = self.journal.add(&held.entry);
        held.cell = Some(noted.inspect_err(|_| held.entry.status.progress = Progress::Queued)?);
        Ok(())
    }

    /// Takes back the note of a start that came to nothing, and says what the attempt waits for.
    pub fn hold_up(&mut self, attempt: AttemptId, obstacle: Obstacle) {
        let held = self.held.get_mut(&attempt).expect("a queued attempt is held");
        if let Some(cell) = held.cell.take() {
            self.journal.erase(cell);
        }
        self.record(attempt, Progress::HeldUp(obstacle), Vec::new());
    }

    pub fn record(&mut self, attempt: AttemptId, mut progress: Progress, mut mains: Vec<Process>) {
        let held = self.held.get_mut(&attempt).expect("an attempt is held until it is final");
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
        if self.held.get(&attempt).is_some_and(|held| held.entry.status.progress.is_final())
            && let Some(Held { cell: Some(cell), .. }) = self.held.remove(&attempt)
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

    /// All that is held, which leaves no news.
    pub fn take_everything(&mut self) -> Vec<Status> {
        self.take_updates();
        self.statuses().cloned().collect()
    }

    pub fn restore_journal(&mut self, path: &Path) -> io::Result<()> {
        self.journal.restore(path)
    }

    /// Says whether the journal now has every ending, so that the keeper may exit.
    pub fn persist(&mut self) -> bool {
        for held in self.held.values_mut().filter(|held| held.unwritten) {
            held.write(&self.journal);
        }
        // Without the sync, the entries still outlast anything short of a loss of power.
        let _ = self.journal.sync();
        self.held.values().all(|held| !held.unwritten)
    }

    fn statuses(&self) -> impl Iterator<Item = &Status> {
        self.held.values().map(|held| &held.entry.status)
    }
}

impl Held {
    fn write(&mut self, journal: &Journal) {
        self.unwritten = self.cell.is_some_and(|cell| journal.rewrite(cell, &self.entry).is_err());
    }
}
