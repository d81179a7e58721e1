//! Small random choices.

use fastrand::Rng;
use ganger_spec::Span;

pub fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

pub fn maybe<T>(rng: &mut Rng, percent: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    chance(rng, percent).then(|| make(rng))
}

/// From a millisecond up to this many.
pub fn span(rng: &mut Rng, most_millis: u64) -> Span {
    Span::millis(rng.u64(1..=most_millis))
}
