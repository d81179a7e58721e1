//! The replicas that one run of a task has to do, as ranges rather than a record each.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo(Vec<Stretch>);

/// Replicas `from..to`, which have all had the same number of attempts in earlier runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stretch {
    from: u32,
    to: u32,
    attempts: u32,
}

impl Todo {
    pub fn all(replicas: u32) -> Self {
        Self(vec![Stretch { from: 0, to: replicas, attempts: 0 }])
    }

    /// Indexes must be pushed in rising order.
    pub(crate) fn push(&mut self, indexes: std::ops::Range<u32>, attempts: u32) {
        match self.0.last_mut() {
            _ if indexes.is_empty() => {}
            Some(last) if last.to == indexes.start && last.attempts == attempts => {
                last.to = indexes.end;
            }
            _ => self.0.push(Stretch { from: indexes.start, to: indexes.end, attempts }),
        }
    }

    /// The first replica at or after `index`, with its earlier attempts.
    pub(crate) fn next_from(&self, index: u32) -> Option<(u32, u32)> {
        let stretch = self.0.get(self.0.partition_point(|stretch| stretch.to <= index))?;
        Some((stretch.from.max(index), stretch.attempts))
    }

    pub fn contains(&self, index: u32) -> bool {
        self.next_from(index).is_some_and(|(found, _)| found == index)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn count_from(&self, index: u32) -> u32 {
        self.0.iter().map(|stretch| stretch.to.saturating_sub(stretch.from.max(index))).sum()
    }
}
