//! How large a seed's cluster and workload are.

use std::ops::RangeInclusive;

/// The size of a run. Most are small, since those reach the most races for each second spent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Scale {
    Small,
    Medium,
    Large,
}

impl Scale {
    /// The last of every 100 seeds is medium, and the last of every 2,000 is large.
    pub fn of(seed: u64) -> Self {
        if seed % 2000 == 1999 {
            Self::Large
        } else if seed % 100 == 99 {
            Self::Medium
        } else {
            Self::Small
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Small => "small",
            Self::Medium => "medium",
            Self::Large => "large",
        }
    }

    /// How many nodes there are at the start.
    pub(crate) fn nodes(self) -> RangeInclusive<usize> {
        match self {
            Self::Small => 1..=3,
            Self::Medium => 4..=20,
            Self::Large => 100..=300,
        }
    }

    /// How many times as much happens as in a small run.
    pub(crate) fn factor(self) -> u32 {
        match self {
            Self::Small => 1,
            Self::Medium => 6,
            Self::Large => 50,
        }
    }

    pub(crate) fn most_jobs(self) -> u32 {
        6 * self.factor()
    }
}
