//! An attempt's peak memory, as the figure to choose its `memory` by: the anonymous and shared
//! memory of all its processes together, without the file cache.
//!
//! The kernel keeps no such peak. A cgroup's has the cache in it, and a process's has only that
//! process. So the figure is sampled, and the kernel's two peaks correct it.

use std::time::{Duration, Instant};

use ganger_spec::Bytes;

use super::memory::processor_time;
use crate::{
    cgroup::CgroupLimit,
    process::{Footprint, own_peak},
};

/// The pause before the first sample, so that shorter attempts cost nothing. It then grows with the
/// attempt's age.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The longest pause while the figure stands still, so that many idle tasks cost next to nothing.
const LONGEST_IDLE_PAUSE: Duration = Duration::from_secs(10);
const AGE_PER_PAUSE: u32 = 8;
/// A pause lasts at least this many times as long as the sampling did.
const REST_FACTOR: u32 = 100;

/// Samples the memory of the keeper's attempt, at a bounded cost.
pub struct PeakMeter {
    started: Instant,
    sample_at: Instant,
    latest: Bytes,
    highest: Bytes,
    /// The most that one process was seen to have resident of mapped files.
    files: Bytes,
}

impl PeakMeter {
    pub fn new(now: Instant) -> Self {
        Self {
            started: now,
            sample_at: now + FIRST_PAUSE,
            latest: Bytes(0),
            highest: Bytes(0),
            files: Bytes(0),
        }
    }

    pub fn deadline(&self) -> Instant {
        self.sample_at
    }

    pub fn sample_if_due(&mut self, cgroup: Option<&CgroupLimit>, now: Instant) {
        if now < self.sample_at {
            return;
        }
        let began = processor_time();
        let footprint = Footprint::of_descendants();
        let used = match cgroup {
            Some(cgroup) => cgroup.in_use(),
            None if footprint.process_count() > 1 && footprint.upper_bound() > self.highest => {
                footprint.proportional()
            }
            None => footprint.upper_bound(),
        };
        let longest = if used == self.latest { LONGEST_IDLE_PAUSE } else { LONGEST_PAUSE };
        self.latest = used;
        self.highest = self.highest.max(used);
        self.files = self.files.max(footprint.most_of_files());
        let pause = ((now - self.started) / AGE_PER_PAUSE).clamp(FIRST_PAUSE, longest);
        self.sample_at = now + pause.max((processor_time() - began) * REST_FACTOR);
    }

    /// The attempt's peak. `largest_process` is the kernel's peak resident size of any one process,
    /// which catches a burst between two samples.
    pub fn total(&self, largest_process: Bytes, cgroup: Option<&CgroupLimit>) -> Bytes {
        // A process begins with the peak of the keeper that made it.
        let is_keepers = self.highest > Bytes(0) && largest_process <= own_peak();
        let burst = if is_keepers { 0 } else { largest_process.0.saturating_sub(self.files.0) };
        let peak = self.highest.max(Bytes(burst));
        cgroup.and_then(CgroupLimit::peak).map_or(peak, |with_cache| peak.min(with_cache))
    }
}
