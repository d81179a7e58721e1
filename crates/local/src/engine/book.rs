//! The attempts that the engine remembers, and their slots. It does no IO.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
};

use ganger_core::{AttemptId, Obstacle, Report, SlotId, Start};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::protocol::{KeeperId, Progress, Running, Status};

#[derive(Default)]
pub struct Book {
    attempts: BTreeMap<AttemptId, Remembered>,
    slots: FxHashMap<SlotId, Slot>,
    /// The attempts of which nothing has been reported yet.
    queued: BTreeSet<AttemptId>,
    /// Slots whose waiting starts may now have somewhere to go.
    pub stirred: BTreeSet<SlotId>,
    pub reports: Vec<Report>,
}

pub struct Remembered {
    /// `None` for one that was withdrawn before its start arrived.
    pub slot: Option<SlotId>,
    pub keeper: Option<KeeperId>,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Slot {
    /// The keepers that may still have its processes. After a restart there can be several,
    /// and then it starts nothing until one is left.
    pub keepers: Vec<KeeperId>,
    /// Starts that no keeper has yet.
    pub waiting: VecDeque<Start>,
    remembered: usize,
    /// How many of those keep further starts from running.
    halting: usize,
}

impl Book {
    pub fn attempt(&self, attempt: AttemptId) -> Option<&Remembered> {
        self.attempts.get(&attempt)
    }

    pub fn slot(&mut self, slot: SlotId) -> Option<&mut Slot> {
        self.slots.get_mut(&slot)
    }

    pub fn start(&mut self, start: Start) {
        let attempt = start.attempt;
        if self.attempts.contains_key(&attempt) {
            return;
        }
        self.stirred.insert(start.slot);
        let slot = self.remember(attempt, start.slot);
        if slot.halting == 0 {
            slot.waiting.push_back(start);
        } else {
            self.advance(attempt, Progress::Withdrawn);
        }
    }

    /// For an attempt that was seen to run, and that no journal has. It must not run again.
    pub fn decline(&mut self, &Start { attempt, slot, .. }: &Start) {
        self.remember(attempt, slot);
        self.update(Status { attempt, slot, progress: Progress::Withdrawn });
    }

    /// Withdraws an attempt that no keeper has, and those behind it.
    pub fn withdraw(&mut self, attempt: AttemptId) {
        let unknown = Remembered { slot: None, keeper: None, progress: Progress::Queued };
        if let Some(slot) = self.attempts.entry(attempt).or_insert(unknown).slot {
            let mut waiting = self.slots[&slot].waiting.iter();
            if let Some(position) = waiting.position(|start| start.attempt == attempt) {
                self.withdraw_waiting(slot, position);
            }
        }
        self.advance(attempt, Progress::Withdrawn);
    }

    /// Records that `keeper` has the attempt, which may be new to this engine.
    pub fn assign(&mut self, attempt: AttemptId, slot: SlotId, keeper: KeeperId) {
        if !self.attempts.contains_key(&attempt) {
            self.remember(attempt, slot);
        }
        self.attempts.entry(attempt).and_modify(|known| known.keeper = Some(keeper));
        if let Some(slot) = self.slots.get_mut(&slot) {
            slot.waiting.retain(|start| start.attempt != attempt);
            if !slot.keepers.contains(&keeper) {
                slot.keepers.push(keeper);
            }
        }
    }

    pub fn unbind(&mut self, slot: SlotId, keeper: KeeperId) {
        if let Some(bound) = self.slots.get_mut(&slot) {
            bound.keepers.retain(|other| *other != keeper);
            self.stirred.insert(slot);
        }
    }

    /// Takes in what a keeper, or its journal, says.
    pub fn update(&mut self, Status { attempt, slot, progress }: Status) {
        let halts = progress.halts_slot();
        if self.advance(attempt, progress) && halts {
            self.withdraw_waiting(slot, 0);
        }
    }

    /// Says why the next start of a slot has no keeper yet.
    pub fn hold_up_slot(&mut self, slot: SlotId, obstacle: Obstacle) {
        if let Some(next) = self.slots.get(&slot).and_then(|slot| slot.waiting.front()) {
            self.hold_up(next.attempt, obstacle);
        }
    }

    pub fn hold_up(&mut self, attempt: AttemptId, obstacle: Obstacle) {
        self.advance(attempt, Progress::HeldUp(obstacle));
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    /// The attempts whose turn in their slot has come, and of which nothing has been reported.
    pub fn awaited(&self) -> BTreeSet<AttemptId> {
        let mut seen = FxHashSet::default();
        let mut awaited = BTreeSet::new();
        for (attempt, known) in &self.attempts {
            let is_next = !known.progress.is_final() && seen.insert(known.slot);
            if is_next && known.progress == Progress::Queued {
                awaited.insert(*attempt);
            }
        }
        awaited
    }

    /// Returns the keeper that had the attempt. One that has not ended is not forgotten.
    pub fn forget(&mut self, attempt: AttemptId) -> Option<KeeperId> {
        self.attempts.get(&attempt).filter(|known| known.progress.is_final())?;
        let known = self.attempts.remove(&attempt)?;
        if let Some(id) = known.slot
            && let Some(slot) = self.slots.get_mut(&id)
        {
            slot.remembered -= 1;
            slot.halting -= usize::from(known.progress.halts_slot());
            if slot.remembered == 0 {
                self.slots.remove(&id);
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

    fn remember(&mut self, attempt: AttemptId, slot: SlotId) -> &mut Slot {
        let known = Remembered { slot: Some(slot), keeper: None, progress: Progress::Queued };
        self.attempts.insert(attempt, known);
        self.queued.insert(attempt);
        let slot = self.slots.entry(slot).or_default();
        slot.remembered += 1;
        slot
    }

    /// Says whether this was news.
    fn advance(&mut self, attempt: AttemptId, progress: Progress) -> bool {
        let Some(known) = self.attempts.get_mut(&attempt) else { return false };
        if known.progress.is_final() || known.progress == progress || progress == Progress::Queued {
            return false;
        }
        if progress.is_unstarted() && !known.progress.is_unstarted() {
            return false;
        }
        self.queued.remove(&attempt);
        if let Some(slot) = known.slot.and_then(|slot| self.slots.get_mut(&slot)) {
            slot.halting += usize::from(progress.halts_slot());
        }
        report(attempt, &progress, &mut self.reports);
        known.progress = progress;
        true
    }

    fn withdraw_waiting(&mut self, slot: SlotId, from: usize) {
        let behind = self.slots.get_mut(&slot).map(|slot| slot.waiting.split_off(from));
        for start in behind.into_iter().flatten() {
            self.advance(start.attempt, Progress::Withdrawn);
        }
    }

    pub fn take_waiting(&mut self, slot: SlotId) -> VecDeque<Start> {
        self.slot(slot).map(|slot| mem::take(&mut slot.waiting)).unwrap_or_default()
    }
}

fn report(attempt: AttemptId, progress: &Progress, reports: &mut Vec<Report>) {
    match progress.clone() {
        Progress::Queued => {}
        Progress::HeldUp(obstacle) => reports.push(Report::HeldUp(attempt, obstacle)),
        Progress::Running(Running { started, ready, log_from, address, stuck }) => {
            reports.push(Report::Running { attempt, started, ready, log_from, address });
            reports.extend(stuck.map(|processes| Report::Stuck { attempt, processes }));
        }
        Progress::Ended(ending) => reports.push(Report::Ended(attempt, ending)),
        Progress::Withdrawn => reports.push(Report::Withdrawn(attempt)),
    }
}
