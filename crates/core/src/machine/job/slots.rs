//! The numbers in `GANGER_SLOT`: each of a task's allocations has the lowest that was free.

use crate::collections::SmallSet;

#[derive(Debug, Default)]
pub(crate) struct Slots {
    /// The number from which on all are free.
    next: u32,
    free: SmallSet<u32>,
}

impl Slots {
    pub fn take_lowest(&mut self) -> u32 {
        let slot = self.free.first().unwrap_or(self.next);
        self.take(slot);
        slot
    }

    pub fn take(&mut self, slot: u32) {
        for skipped in self.next..slot {
            self.free.insert(skipped);
        }
        self.free.remove(&slot);
        self.next = self.next.max(slot + 1);
    }

    /// The numbers that are in use, in rising order.
    pub fn taken(&self) -> impl Iterator<Item = u32> {
        (0..self.next).filter(|slot| !self.free.contains(slot))
    }

    pub fn give_back(&mut self, slot: u32) {
        self.free.insert(slot);
        while self.next > 0 && self.free.contains(&(self.next - 1)) {
            self.next -= 1;
            self.free.remove(&self.next);
        }
    }
}
