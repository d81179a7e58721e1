//! How well a schedule served its jobs.

use ganger_core::Time;
use serde::Serialize;

use crate::TracedJob;

/// Shorter jobs count as this long, so that their slowdowns do not swamp the mean.
const SLOWDOWN_FLOOR_SECONDS: f64 = 10.0;

/// The waits and the use of the machine in one replay. With no jobs, the means are zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Figures {
    /// How many jobs were replayed.
    pub jobs: usize,
    /// How many are larger than the machine, or lack a submit time, a run time or a size.
    pub skipped: usize,
    /// The mean of `max(1, (wait + run time) / max(run time, 10s))`.
    pub mean_bounded_slowdown: f64,
    pub mean_wait_seconds: f64,
    pub max_wait_seconds: f64,
    /// The part of the CPU time that was used, from the first submit to the last end.
    pub utilization: f64,
}

impl Figures {
    /// `starts` has each job with the time at which it started.
    pub(crate) fn of(starts: &[(&TracedJob, Time)], cpus: u32, skipped: usize) -> Self {
        let mut figures = Self { jobs: starts.len(), skipped, ..Self::default() };
        let mut first = Time(u64::MAX);
        let mut last = Time(0);
        let mut cpu_seconds = 0.0;
        for &(job, started) in starts {
            let wait = started.since(job.submitted).as_secs_f64();
            let run = job.run_time.as_secs_f64();
            figures.mean_bounded_slowdown +=
                ((wait + run) / run.max(SLOWDOWN_FLOOR_SECONDS)).max(1.0);
            figures.mean_wait_seconds += wait;
            figures.max_wait_seconds = figures.max_wait_seconds.max(wait);
            cpu_seconds += run * f64::from(job.cpus.get());
            first = first.min(job.submitted);
            last = last.max(started + job.run_time);
        }
        let count = starts.len().max(1) as f64;
        figures.mean_bounded_slowdown /= count;
        figures.mean_wait_seconds /= count;
        if first < last {
            figures.utilization = cpu_seconds / (last.since(first).as_secs_f64() * f64::from(cpus));
        }
        figures
    }
}
