//! How well a schedule served its jobs.

use ganger_core::Time;
use serde::Serialize;

use crate::TracedJob;

/// Shorter jobs count as this long, so that their slowdowns do not swamp the mean.
const SLOWDOWN_FLOOR_SECONDS: f64 = 10.0;

/// With no jobs, the means are zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Figures {
    /// Those that were replayed.
    pub jobs: usize,
    /// Those that are larger than the machine, or lack a submit time, a run time or a size.
    pub skipped: usize,
    /// Of `max(1, (wait + run time) / max(run time, 10s))`.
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
        let (mut first, mut last, mut cpu_seconds) = (Time(u64::MAX), Time(0), 0.0);
        for &(job, started) in starts {
            let (wait, run) =
                (started.since(job.submitted).as_secs_f64(), job.run_time.as_secs_f64());
            figures.mean_bounded_slowdown +=
                ((wait + run) / run.max(SLOWDOWN_FLOOR_SECONDS)).max(1.0);
            figures.mean_wait_seconds += wait;
            figures.max_wait_seconds = figures.max_wait_seconds.max(wait);
            cpu_seconds += run * f64::from(job.cpus.get());
            (first, last) = (first.min(job.submitted), last.max(started + job.run_time));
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
