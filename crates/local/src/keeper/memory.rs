//! Holding an attempt to its memory limit: by a cgroup where there is one, or else by measuring.

use std::{
    os::fd::BorrowedFd,
    time::{Duration, Instant},
};

use ganger_spec::Bytes;

use crate::{
    cgroup::{CgroupLimit, Cgroups},
    process::Footprint,
};

/// About the fastest that a program touches new memory, in bytes a second. An attempt is measured
/// again before it could have used up its headroom at that rate.
const FASTEST_GROWTH: f64 = 4e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A pause lasts at least this many times as long as the measuring used a processor.
const REST_FACTOR: u32 = 20;

/// How an attempt is held to its limit. The kernel enforces a cgroup's, and the keeper a measured
/// one.
pub enum MemoryLimit {
    Cgroup(CgroupLimit),
    Measured(Sampler),
}

/// A limit that is enforced by measuring the attempt's processes, more often the closer they are to
/// it.
pub struct Sampler {
    limit: Bytes,
    reading: Reading,
}

enum Reading {
    Within { measure_at: Instant },
    Exceeded(Bytes),
}

impl MemoryLimit {
    pub fn new(limit: Bytes, cgroups: &Cgroups) -> Self {
        match cgroups.memory.as_ref().map(|cgroup| cgroup.limit(limit)) {
            Some(Ok(cgroup)) => Self::Cgroup(cgroup),
            Some(Err(_)) | None => {
                let measure_at = Instant::now() + pause_for(limit);
                Self::Measured(Sampler { limit, reading: Reading::Within { measure_at } })
            }
        }
    }

    pub fn as_cgroup(&self) -> Option<&CgroupLimit> {
        match self {
            Self::Cgroup(cgroup) => Some(cgroup),
            Self::Measured(_) => None,
        }
    }

    /// What the attempt's processes must join.
    pub fn cgroup(&self) -> Option<BorrowedFd<'_>> {
        self.as_cgroup().map(CgroupLimit::procs_file)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self {
            Self::Measured(Sampler { reading: Reading::Within { measure_at }, .. }) => {
                Some(*measure_at)
            }
            _ => None,
        }
    }

    /// Measures if that is due. If the limit is exceeded, the caller must kill the attempt.
    pub fn is_newly_exceeded(&mut self, now: Instant) -> bool {
        let is_due = self.deadline().is_some_and(|due| due <= now);
        match self {
            Self::Measured(sampler) if is_due => {
                sampler.reading = measure(sampler.limit);
                matches!(sampler.reading, Reading::Exceeded(_))
            }
            _ => false,
        }
    }

    /// What the attempt was using, if any of its processes was killed for that.
    pub fn overrun(&self) -> Option<Bytes> {
        match self {
            Self::Cgroup(cgroup) if cgroup.has_killed() => {
                Some(cgroup.peak().unwrap_or(cgroup.limit))
            }
            Self::Measured(Sampler { reading: Reading::Exceeded(used), .. }) => Some(*used),
            _ => None,
        }
    }
}

fn measure(limit: Bytes) -> Reading {
    let began = processor_time();
    let footprint = Footprint::of_descendants();
    let mut used = footprint.upper_bound();
    if used > limit {
        used = footprint.proportional();
    }
    if used > limit {
        // A process that exits between two reads has its share counted twice.
        used = used.min(Footprint::of_descendants().proportional());
    }
    if used > limit {
        return Reading::Exceeded(used);
    }
    let cost = processor_time() - began;
    let rest = (cost * REST_FACTOR).min(cost.max(LONGEST_PAUSE));
    Reading::Within { measure_at: Instant::now() + pause_for(Bytes(limit.0 - used.0)).max(rest) }
}

/// What this thread has used. The cost of a sample is taken in this, since a busy machine makes one
/// slow but no dearer.
pub(super) fn processor_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::try_from(time).unwrap_or_default()
}

fn pause_for(headroom: Bytes) -> Duration {
    Duration::from_secs_f64(headroom.0 as f64 / FASTEST_GROWTH).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}
