//! The replicas that one run of a task has to do, as ranges rather than a record each.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use thin_vec::ThinVec;

/// The replicas that one run of a task has to do.
///
/// The task's record holds a cursor into them, which is the next index or, if they have an `order`,
/// a position in that. Handing a replica out therefore rewrites only the cursor.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingReplicas {
    stretches: SmallVec<[Stretch; 1]>,
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    order: ThinVec<u32>,
}

/// Replicas `from..to`, which have all had the same number of attempts in earlier runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stretch {
    from: u32,
    to: u32,
    attempts: u32,
}

impl PendingReplicas {
    pub fn all(replicas: u32) -> Self {
        let stretches = smallvec![Stretch { from: 0, to: replicas, attempts: 0 }];
        Self { stretches, order: ThinVec::new() }
    }

    /// Every replica, in this order.
    pub(crate) fn in_order(order: Vec<u32>) -> Self {
        Self { stretches: Self::all(order.len() as u32).stretches, order: order.into() }
    }

    /// Moves the cursor past the next replica, and returns that with its earlier attempts.
    pub(crate) fn take(&self, cursor: &mut u32) -> Option<(u32, u32)> {
        let (position, attempts) = self.next_from(*cursor)?;
        *cursor = position + 1;
        Some((self.order.get(position as usize).copied().unwrap_or(position), attempts))
    }

    /// Whether the cursor has yet to reach the replica.
    pub(crate) fn is_ahead(&self, index: u32, cursor: u32) -> bool {
        let position = self.order.iter().position(|other| *other == index);
        self.contains(index) && position.map_or(index, |position| position as u32) >= cursor
    }

    /// Adds replicas, whose indexes must be above all that were added before.
    pub(crate) fn push(&mut self, indexes: std::ops::Range<u32>, attempts: u32) {
        match self.stretches.last_mut() {
            _ if indexes.is_empty() => {}
            Some(last) if last.to == indexes.start && last.attempts == attempts => {
                last.to = indexes.end;
            }
            _ => self.stretches.push(Stretch { from: indexes.start, to: indexes.end, attempts }),
        }
    }

    /// The first replica at or after `index`, with its earlier attempts.
    fn next_from(&self, index: u32) -> Option<(u32, u32)> {
        let stretch =
            self.stretches.get(self.stretches.partition_point(|stretch| stretch.to <= index))?;
        Some((stretch.from.max(index), stretch.attempts))
    }

    pub fn contains(&self, index: u32) -> bool {
        self.next_from(index).is_some_and(|(found, _)| found == index)
    }

    pub(crate) fn overlaps(&self, indexes: std::ops::Range<u32>) -> bool {
        self.next_from(indexes.start).is_some_and(|(found, _)| found < indexes.end)
    }

    /// How many attempts one of the replicas has had in earlier runs.
    pub(crate) fn earlier_attempts(&self, index: u32) -> u32 {
        self.next_from(index).map_or(0, |(_, attempts)| attempts)
    }

    pub(crate) fn ranges(&self) -> impl Iterator<Item = std::ops::Range<u32>> {
        self.stretches.iter().map(|stretch| stretch.from..stretch.to)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    pub(crate) fn count_from(&self, index: u32) -> u32 {
        self.stretches
            .iter()
            .map(|stretch| stretch.to.saturating_sub(stretch.from.max(index)))
            .sum()
    }
}
