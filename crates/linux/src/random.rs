//! Random numbers for names that must not collide.

use std::hash::{BuildHasher, RandomState};

/// A number that the operating system's random source makes unpredictable.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}
