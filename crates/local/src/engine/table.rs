//! The attempts that the engine remembers, and their allocations, without any IO.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
};

use ganger_engine::{AllocationId, AttemptId, Obstacle, Report, Start};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    keeper_id::KeeperId,
    protocol::{Progress, Running, Status},
};

/// Every attempt that the engine has been told of and not yet told to forget.
///
/// An attempt's progress only moves forward here, and each change becomes one report. So effects
/// and keepers' statuses may come twice or late without harm.
#[derive(Default)]
pub struct AttemptTable {
    attempts: BTreeMap<AttemptId, KnownAttempt>,
    allocations: FxHashMap<AllocationId, AllocationState>,
    /// The attempts of which nothing has been reported yet.
    queued: BTreeSet<AttemptId>,
    /// Allocations whose waiting starts may now have somewhere to go.
    pub dirty: BTreeSet<AllocationId>,
    /// The reports that the server has not yet been given.
    pub reports: Vec<Report>,
}

/// What the engine knows of one attempt.
pub struct KnownAttempt {
    /// `None` for an attempt that was withdrawn before its start arrived.
    pub allocation: Option<AllocationId>,
    pub keeper: Option<KeeperId>,
    pub progress: Progress,
}

/// An allocation with attempts in the table.
#[derive(Default)]
pub struct AllocationState {
    /// The keepers that may still have the allocation's processes. After a restart there can be
    /// several, and then it starts nothing until one is left.
    pub keepers: Vec<KeeperId>,
    /// Starts that no keeper has yet.
    pub waiting: VecDeque<Start>,
    /// How many of its attempts are in the table.
    remembered: usize,
    /// How many of those keep further starts from running.
    halting: usize,
}

impl AttemptTable {
    pub fn attempt(&self, attempt: AttemptId) -> Option<&KnownAttempt> {
        self.attempts.get(&attempt)
    }

    pub fn allocation(&mut self, allocation: AllocationId) -> Option<&mut AllocationState> {
        self.allocations.get_mut(&allocation)
    }

    /// Queues a start for a keeper, unless the attempt is known or its allocation is halted.
    pub fn start(&mut self, start: Start) {
        let attempt = start.attempt;
        if self.attempts.contains_key(&attempt) {
            return;
        }
        self.dirty.insert(start.allocation);
        let allocation = self.remember(attempt, start.allocation);
        if allocation.halting == 0 {
            allocation.waiting.push_back(start);
        } else {
            self.advance(attempt, Progress::Withdrawn);
        }
    }

    /// Withdraws an attempt that was seen to run, and that no journal has. It must not run again.
    pub fn decline(&mut self, &Start { attempt, allocation, .. }: &Start) {
        self.remember(attempt, allocation);
        self.update(Status { attempt, allocation, progress: Progress::Withdrawn });
    }

    /// Withdraws an attempt that no keeper has, and those behind it.
    pub fn withdraw(&mut self, attempt: AttemptId) {
        let unknown = KnownAttempt { allocation: None, keeper: None, progress: Progress::Queued };
        if let Some(allocation) = self.attempts.entry(attempt).or_insert(unknown).allocation {
            let mut waiting = self.allocations[&allocation].waiting.iter();
            if let Some(position) = waiting.position(|start| start.attempt == attempt) {
                self.withdraw_waiting(allocation, position);
            }
        }
        self.advance(attempt, Progress::Withdrawn);
    }

    /// Records that `keeper` has the attempt, which may be new to this engine.
    pub fn assign(&mut self, attempt: AttemptId, allocation: AllocationId, keeper: KeeperId) {
        if !self.attempts.contains_key(&attempt) {
            self.remember(attempt, allocation);
        }
        self.attempts.entry(attempt).and_modify(|known| known.keeper = Some(keeper));
        if let Some(allocation) = self.allocations.get_mut(&allocation) {
            allocation.waiting.retain(|start| start.attempt != attempt);
            if !allocation.keepers.contains(&keeper) {
                allocation.keepers.push(keeper);
            }
        }
    }

    /// Records that `keeper` has none of the allocation's processes any more.
    pub fn unbind(&mut self, allocation: AllocationId, keeper: KeeperId) {
        if let Some(bound) = self.allocations.get_mut(&allocation) {
            bound.keepers.retain(|other| *other != keeper);
            self.dirty.insert(allocation);
        }
    }

    /// Takes in what a keeper, or its journal, says.
    pub fn update(&mut self, Status { attempt, allocation, progress }: Status) {
        let halts = progress.halts_allocation();
        if self.advance(attempt, progress) && halts {
            self.withdraw_waiting(allocation, 0);
        }
    }

    /// Says why the next start of an allocation has no keeper yet.
    pub fn hold_up_allocation(&mut self, allocation: AllocationId, obstacle: Obstacle) {
        if let Some(next) =
            self.allocations.get(&allocation).and_then(|allocation| allocation.waiting.front())
        {
            self.hold_up(next.attempt, obstacle);
        }
    }

    pub fn hold_up(&mut self, attempt: AttemptId, obstacle: Obstacle) {
        self.advance(attempt, Progress::HeldUp(obstacle));
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// The attempts whose turn in their allocation has come, and of which nothing has been
    /// reported.
    pub fn awaited(&self) -> BTreeSet<AttemptId> {
        let mut seen = FxHashSet::default();
        let mut awaited = BTreeSet::new();
        for (attempt, known) in &self.attempts {
            let is_next = !known.progress.is_final() && seen.insert(known.allocation);
            if is_next && known.progress == Progress::Queued {
                awaited.insert(*attempt);
            }
        }
        awaited
    }

    /// Forgets an attempt if it has ended, and returns the keeper that had it.
    pub fn forget(&mut self, attempt: AttemptId) -> Option<KeeperId> {
        if !self.attempts.get(&attempt)?.progress.is_final() {
            return None;
        }
        let known = self.attempts.remove(&attempt)?;
        if let Some(id) = known.allocation
            && let Some(allocation) = self.allocations.get_mut(&id)
        {
            allocation.remembered -= 1;
            allocation.halting -= usize::from(known.progress.halts_allocation());
            if allocation.remembered == 0 {
                self.allocations.remove(&id);
            }
        }
        known.keeper
    }

    /// Replaces the reports that are pending with one of everything.
    pub fn report_everything(&mut self) {
        self.reports.clear();
        for (attempt, known) in &self.attempts {
            report(*attempt, &known.progress, &mut self.reports);
        }
    }

    fn remember(&mut self, attempt: AttemptId, allocation: AllocationId) -> &mut AllocationState {
        let known =
            KnownAttempt { allocation: Some(allocation), keeper: None, progress: Progress::Queued };
        self.attempts.insert(attempt, known);
        self.queued.insert(attempt);
        let allocation = self.allocations.entry(allocation).or_default();
        allocation.remembered += 1;
        allocation
    }

    /// Records and reports progress if it is a move forward, and says whether it was.
    fn advance(&mut self, attempt: AttemptId, progress: Progress) -> bool {
        let Some(known) = self.attempts.get_mut(&attempt) else { return false };
        if known.progress.is_final() || known.progress == progress || progress == Progress::Queued {
            return false;
        }
        if progress.is_unstarted() && !known.progress.is_unstarted() {
            return false;
        }
        self.queued.remove(&attempt);
        if let Some(allocation) =
            known.allocation.and_then(|allocation| self.allocations.get_mut(&allocation))
        {
            allocation.halting += usize::from(progress.halts_allocation());
        }
        report(attempt, &progress, &mut self.reports);
        known.progress = progress;
        true
    }

    fn withdraw_waiting(&mut self, allocation: AllocationId, from: usize) {
        let Some(allocation) = self.allocations.get_mut(&allocation) else { return };
        for start in allocation.waiting.split_off(from) {
            self.advance(start.attempt, Progress::Withdrawn);
        }
    }

    pub fn take_waiting(&mut self, allocation: AllocationId) -> VecDeque<Start> {
        self.allocation(allocation)
            .map(|allocation| mem::take(&mut allocation.waiting))
            .unwrap_or_default()
    }
}

fn report(attempt: AttemptId, progress: &Progress, reports: &mut Vec<Report>) {
    match progress.clone() {
        Progress::Queued => {}
        Progress::HeldUp(obstacle) => reports.push(Report::HeldUp(attempt, obstacle)),
        Progress::Running(Running { started, ready, log_from, address, stuck }) => {
            reports.push(Report::Running { attempt, started, ready, log_from, address });
            if let Some(processes) = stuck {
                reports.push(Report::Stuck { attempt, processes });
            }
        }
        Progress::Ended(ending) => reports.push(Report::Ended(attempt, ending)),
        Progress::Withdrawn => reports.push(Report::Withdrawn(attempt)),
    }
}
