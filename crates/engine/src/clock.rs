//! One timeline for the server and its keepers.

use std::time::{SystemTime, UNIX_EPOCH};

use ganger_core::{Date, Skew, Time};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A reader of the store's timeline. It counts the time that has passed, suspension included. Setting the system's clock therefore
/// fires no deadline early or late. It holds for one boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// What to add, wrapping, to the microseconds since boot.
    offset: u64,
}

impl Clock {
    /// A clock for a timeline on which the system's clock has never been set.
    pub fn start() -> Self {
        Self::starting_at(Skew::default().time(Self::system_date()))
    }

    pub fn starting_at(now: Time) -> Self {
        Self { offset: now.0.wrapping_sub(micros_since_boot()) }
    }

    pub fn now(&self) -> Time {
        Time(self.offset.wrapping_add(micros_since_boot()))
    }

    pub fn system_date() -> Date {
        Date(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64)
    }
}

fn micros_since_boot() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
