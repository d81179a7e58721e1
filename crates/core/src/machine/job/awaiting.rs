//! The other jobs that a run waits for.

use crate::{Awaited, Empty};

/// A run's list of awaited jobs, with what the lifecycle asks of it at every move. Hearing of one
/// job costs the same however long the list is.
///
/// The run needs every entry that is not `any`, and one of those that are.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Awaiting {
    all: Vec<Awaited>,
    /// The position of the first that is open, or the length of the list.
    first_open: usize,
    /// The position of the first that is needed, and whose verdict does not meet its condition.
    first_unmet: Option<usize>,
    alternatives: Alternatives,
}

/// How the entries stand of which one is enough.
#[derive(Debug, Default, PartialEq)]
struct Alternatives {
    undecided: u32,
    is_met: bool,
    /// The position of the last of them.
    last: Option<usize>,
}

impl Empty for Awaiting {
    const EMPTY: &'static Self = &Self {
        all: Vec::new(),
        first_open: 0,
        first_unmet: None,
        alternatives: Alternatives { undecided: 0, is_met: false, last: None },
    };
}

impl Awaiting {
    pub fn new(all: Vec<Awaited>) -> Self {
        let is_unmet =
            |awaited: &Awaited| !awaited.any && awaited.is_decided() && !awaited.is_met();
        let any = || all.iter().filter(|awaited| awaited.any);
        let alternatives = Alternatives {
            undecided: any().filter(|awaited| !awaited.is_decided()).count() as u32,
            is_met: any().any(Awaited::is_met),
            last: all.iter().rposition(|awaited| awaited.any),
        };
        let first_unmet = all.iter().position(is_unmet);
        let mut awaiting = Self { all, first_open: 0, first_unmet, alternatives };
        awaiting.find_first_open();
        awaiting
    }

    pub fn all(&self) -> &[Awaited] {
        &self.all
    }

    /// Whether what becomes of the entry's job can still make a difference.
    fn is_open(&self, awaited: &Awaited) -> bool {
        !(awaited.is_decided() || (awaited.any && self.alternatives.is_met))
    }

    /// The entries that are open, with their positions.
    pub fn open(&self) -> impl Iterator<Item = (u32, &Awaited)> {
        (0..).zip(&self.all).filter(|(_, awaited)| self.is_open(awaited))
    }

    pub fn first_open(&self) -> Option<&Awaited> {
        self.all.get(self.first_open)
    }

    /// How many other jobs would do in place of the first that is open.
    pub fn alternatives_to_first(&self) -> u32 {
        match self.first_open() {
            Some(first) if first.any => self.alternatives.undecided - 1,
            _ => 0,
        }
    }

    /// An entry that makes the wait hopeless.
    pub fn first_unmet(&self) -> Option<&Awaited> {
        let Alternatives { undecided, is_met, last } = self.alternatives;
        let last_hope = if undecided == 0 && !is_met { last } else { None };
        self.first_unmet.or(last_hope).map(|position| &self.all[position])
    }

    /// Whether the run knows enough to start, or to fail.
    pub fn is_over(&self) -> bool {
        self.first_open().is_none() || self.first_unmet().is_some()
    }

    /// Replaces an open entry by `heard`, which is decided. Returns the positions of the other entries
    /// that cease to be open with it.
    pub fn close(&mut self, position: u32, heard: Awaited) -> Vec<u32> {
        let (is_alternative, is_met) = (heard.any, heard.is_met());
        let position = position as usize;
        self.all[position] = heard;
        let mut needless = Vec::new();
        if is_alternative {
            self.alternatives.undecided -= 1;
            if is_met {
                needless.extend(self.open().filter(|(_, other)| other.any).map(|(at, _)| at));
                self.alternatives.is_met = true;
            }
        } else if !is_met && self.first_unmet.is_none_or(|first| position < first) {
            self.first_unmet = Some(position);
        }
        self.find_first_open();
        needless
    }

    fn find_first_open(&mut self) {
        while self.first_open().is_some_and(|awaited| !self.is_open(awaited)) {
            self.first_open += 1;
        }
    }
}
