//! Small numbers, of which each of a task's slots has one.

use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub(crate) struct Lanes {
    /// This and all above it are free.
    next: u32,
    free: BTreeSet<u32>,
}

impl Lanes {
    pub fn take_lowest(&mut self) -> u32 {
        let lane = self.free.first().copied().unwrap_or(self.next);
        self.take(lane);
        lane
    }

    pub fn take(&mut self, lane: u32) {
        self.free.extend(self.next..lane);
        self.free.remove(&lane);
        self.next = self.next.max(lane + 1);
    }

    pub fn give_back(&mut self, lane: u32) {
        self.free.insert(lane);
    }
}
