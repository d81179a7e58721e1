//! The other jobs that a run waits for.

use crate::{Awaited, Empty};

/// A run's list of awaited jobs, with what the lifecycle asks of it at every move. Hearing of one
/// job costs the same however long the list is.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Awaiting {
    all: Vec<Awaited>,
    /// The position of the first that has no verdict, or the length of the list.
    first_open: usize,
    /// The position of the first whose verdict does not meet its condition.
    first_unmet: Option<usize>,
}

impl Empty for Awaiting {
    const EMPTY: &'static Self = &Self { all: Vec::new(), first_open: 0, first_unmet: None };
}

impl Awaiting {
    pub fn new(all: Vec<Awaited>) -> Self {
        let first_open = all.iter().take_while(|awaited| awaited.verdict.is_some()).count();
        let first_unmet =
            all.iter().position(|awaited| awaited.verdict.is_some() && !awaited.is_met());
        Self { all, first_open, first_unmet }
    }

    pub fn all(&self) -> &[Awaited] {
        &self.all
    }

    /// The awaited jobs that have no verdict, with their positions.
    pub fn open(&self) -> impl Iterator<Item = (u32, &Awaited)> {
        (0..).zip(&self.all).filter(|(_, awaited)| awaited.verdict.is_none())
    }

    pub fn first_open(&self) -> Option<&Awaited> {
        self.all.get(self.first_open)
    }

    pub fn first_unmet(&self) -> Option<&Awaited> {
        self.first_unmet.map(|position| &self.all[position])
    }

    /// Whether the run knows enough to start, or to fail.
    pub fn is_over(&self) -> bool {
        self.first_open().is_none() || self.first_unmet.is_some()
    }

    /// Replaces an entry by `heard`, which has a verdict.
    pub fn close(&mut self, position: u32, heard: Awaited) {
        let position = position as usize;
        if !heard.is_met() && self.first_unmet.is_none_or(|first| position < first) {
            self.first_unmet = Some(position);
        }
        self.all[position] = heard;
        while self.first_open().is_some_and(|awaited| awaited.verdict.is_some()) {
            self.first_open += 1;
        }
    }
}
