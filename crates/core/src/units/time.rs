//! The core has no clock: every input comes with the time.

use ganger_spec::Span;
use serde::{Deserialize, Serialize};

/// A moment on the store's own timeline, in microseconds.
///
/// That timeline runs steadily, whatever is done to the system's clock, so timeouts, backoffs and
/// `ttl`s are measured on it. [`Dates`](crate::Dates) says which date a moment has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Span {
        Span::micros(self.0.saturating_sub(earlier.0))
    }
}

impl std::ops::Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.as_micros()))
    }
}
