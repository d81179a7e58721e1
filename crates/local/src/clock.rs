//! One timeline for the server and its keepers.

use std::time::{SystemTime, UNIX_EPOCH};

use ganger_core::Time;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The wall time at its start plus the time elapsed since, suspension included. Setting the
/// system's clock therefore fires no deadline early or late.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Clock {
    /// What to add, wrapping, to the microseconds since boot.
    offset: u64,
}

impl Clock {
    pub fn start() -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { offset: (wall.as_micros() as u64).wrapping_sub(micros_since_boot()) }
    }

    pub fn now(&self) -> Time {
        Time(self.offset.wrapping_add(micros_since_boot()))
    }
}

fn micros_since_boot() -> u64 {
    let time = clock_gettime(ClockId::Boottime);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
