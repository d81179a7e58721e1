//! The status of every replica of a task, kept as ranges.

use std::{collections::BTreeSet, ops::Range};

use rangemap::{RangeMap, RangeSet};

use crate::{Mark, MarkedRange};

/// Where one replica stands. Only marks are stored. The rest is derived from the marks of the tasks
/// that its task follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Undecided,
    /// All the replicas that it follows have succeeded, and it has not been handed out.
    Released,
    /// A replica that it follows will not succeed in this run.
    Skipped,
    Marked(Mark),
}

/// A [`Status`] for each of a task's replicas. Its size is the number of ranges in which neighbours
/// agree, which is small unless many scattered replicas fail.
#[derive(Debug, Default)]
pub(crate) struct Statuses {
    all: RangeMap<u32, Status>,
    /// The released and the skipped replicas again, so that the first is found without a search.
    released: RangeSet<u32>,
    skipped: RangeSet<u32>,
    pub counts: StatusCounts,
    /// The indexes at which a stored range may have begun, changed or gone.
    unsaved: BTreeSet<u32>,
}

/// How many replicas have each status that is derived.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct StatusCounts {
    pub undecided: u32,
    pub released: u32,
    pub skipped: u32,
}

impl Statuses {
    /// Replicas that have these marks, of which a later one replaces an earlier.
    pub fn new(replicas: u32, marks: impl IntoIterator<Item = MarkedRange>) -> Self {
        let mut statuses = Self::default();
        if replicas > 0 {
            statuses.all.insert(0..replicas, Status::Undecided);
            statuses.counts.undecided = replicas;
        }
        for MarkedRange { indexes, mark } in marks {
            statuses.set(indexes, Status::Marked(mark));
        }
        statuses
    }

    /// A replica's status, and the end of the range in which the next ones have the same.
    pub fn at(&self, index: u32) -> (Status, u32) {
        let (range, status) = self.all.get_key_value(&index).expect("a replica of the task");
        (*status, range.end)
    }

    pub fn ranges(&self) -> impl Iterator<Item = (&Range<u32>, &Status)> {
        self.all.iter()
    }

    pub fn first_released(&self) -> Option<u32> {
        self.released.first().map(|range| range.start)
    }

    pub fn skipped(&self) -> &RangeSet<u32> {
        &self.skipped
    }

    /// Gives the replicas a status without storing it.
    pub fn set(&mut self, indexes: Range<u32>, status: Status) {
        for (range, old) in self.all.overlapping(&indexes) {
            if let Some(count) = self.counts.of_mut(*old) {
                *count -= range.end.min(indexes.end) - range.start.max(indexes.start);
            }
        }
        if let Some(count) = self.counts.of_mut(status) {
            *count += indexes.len() as u32;
        }
        for (set, own) in
            [(&mut self.released, Status::Released), (&mut self.skipped, Status::Skipped)]
        {
            if status == own {
                set.insert(indexes.clone());
            } else {
                set.remove(indexes.clone());
            }
        }
        self.all.insert(indexes, status);
    }

    /// Gives a replica a mark that is to be stored. That may split its range or join its neighbours.
    pub fn mark(&mut self, index: u32, mark: Mark) {
        self.note_ranges_around(index);
        self.set(index..index + 1, Status::Marked(mark));
        self.note_ranges_around(index);
    }

    fn note_ranges_around(&mut self, index: u32) {
        for (range, status) in self.all.overlapping(index.saturating_sub(1)..index + 2) {
            if let Status::Marked(_) = status {
                self.unsaved.insert(range.start);
            }
        }
    }

    /// The stored ranges that have changed, by their first index. `None` is one that has gone.
    pub fn take_unsaved(&mut self) -> impl Iterator<Item = (u32, Option<MarkedRange>)> {
        let range_from = |start| match self.all.get_key_value(&start) {
            Some((range, &Status::Marked(mark))) if range.start == start => {
                Some(MarkedRange { indexes: range.clone(), mark })
            }
            _ => None,
        };
        std::mem::take(&mut self.unsaved).into_iter().map(move |start| (start, range_from(start)))
    }
}

impl StatusCounts {
    fn of_mut(&mut self, status: Status) -> Option<&mut u32> {
        match status {
            Status::Undecided => Some(&mut self.undecided),
            Status::Released => Some(&mut self.released),
            Status::Skipped => Some(&mut self.skipped),
            Status::Marked(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_million_replicas_with_one_failure_are_stored_as_a_few_ranges() {
        let mut statuses = Statuses::new(1_000_000, []);
        let mut store = BTreeMap::new();
        // Neighbours end out of order.
        for index in (0..1000).map(|index| index ^ 1) {
            statuses.mark(index, Mark::Taken);
            statuses.mark(index, if index == 7 { Mark::Failed } else { Mark::Succeeded });
            let writes = Vec::from_iter(statuses.take_unsaved());
            assert!(writes.len() <= 4, "{writes:?}");
            for (start, range) in writes {
                match range {
                    Some(range) => store.insert(start, range),
                    None => store.remove(&start),
                };
            }
        }
        let stored = Vec::from_iter(store.values().map(|range| range.indexes.clone()));
        assert_eq!(stored, [0..7, 7..8, 8..1000]);
        assert_eq!(Statuses::new(1_000_000, store.into_values()).all, statuses.all);
        assert_eq!(statuses.counts.undecided, 999_000);
    }
}
