//! Deciding when a live attempt's progress is worth telling the engine.

use std::time::{Duration, Instant};

use ganger_engine::{Clock, Obstacle, ObstacleKind};

use super::{
    attempt::{Attempt, Milestones},
    runner_handle::Startup,
};
use crate::protocol::{Progress, ReportStart};

/// An attempt that ends sooner than this is never reported as running.
const RUNNING_DELAY: Duration = Duration::from_millis(5);
/// A runner that starts its first process sooner than this is never reported as preparing.
const PREPARING_DELAY: Duration = Duration::from_millis(750);

/// Decides what to report of one attempt. Each report costs the server a commit, so states that
/// pass quickly are not reported at all.
pub struct ProgressReporter {
    policy: ReportStart,
    startup: Startup,
    /// The milestones that were last reported.
    milestones: Milestones,
    /// When the present state is reported, if it lasts.
    due: Option<Instant>,
}

/// What a pod waits for until its first process starts.
pub fn preparing() -> Obstacle {
    let message = "waiting for its images, files and ports to be set up".to_owned();
    Obstacle { kind: ObstacleKind::Preparing, message }
}

impl ProgressReporter {
    pub fn new(policy: ReportStart, attempt: &Attempt, now: Instant) -> Self {
        let startup = attempt.startup().clone();
        Self { due: due(policy, &startup, now), policy, startup, milestones: Milestones::default() }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn was_held_up(&self) -> bool {
        matches!(self.startup, Startup::HeldUp(_))
    }

    /// Keeps the time that a runner waited for its first process out of the attempt's duration.
    pub fn follow_startup(&mut self, attempt: &mut Attempt, clock: Clock, now: Instant) {
        if self.startup != *attempt.startup() {
            self.startup = attempt.startup().clone();
            self.due = due(self.policy, &self.startup, now);
            attempt.count_time_from(clock.now());
        }
    }

    pub fn progress_to_report(
        &mut self,
        attempt: &mut Attempt,
        clock: Clock,
        now: Instant,
    ) -> Option<Progress> {
        self.follow_startup(attempt, clock, now);
        let is_due = self.due.take_if(|due| *due <= now).is_some();
        let milestones = attempt.milestones();

        // A stuck attempt is reported as running, even if its first process never started.
        if self.startup != Startup::Started && !milestones.is_stuck {
            if !is_due {
                return None;
            }
            return Some(Progress::HeldUp(match &self.startup {
                Startup::HeldUp(obstacle) => obstacle.clone(),
                _ => preparing(),
            }));
        }
        if !is_due && milestones == self.milestones {
            return None;
        }
        self.milestones = milestones;
        self.due = None;
        Some(Progress::Running(attempt.running()))
    }
}

fn due(policy: ReportStart, startup: &Startup, now: Instant) -> Option<Instant> {
    match (startup, policy) {
        (Startup::Preparing, _) => Some(now + PREPARING_DELAY),
        (Startup::HeldUp(_), _) | (Startup::Started, ReportStart::AtOnce) => Some(now),
        (Startup::Started, ReportStart::IfItLasts) => Some(now + RUNNING_DELAY),
        (Startup::Started, ReportStart::WithAddress) => None,
    }
}
