//! Deciding when a live attempt's progress is worth telling the engine.

use std::time::{Duration, Instant};

use ganger_engine::{Clock, Obstacle, ObstacleKind};

use super::{attempt::Attempt, runner_handle::Startup};
use crate::protocol::{Progress, ReportStart};

/// An attempt that ends sooner than this is never reported as running.
const RUNNING_DELAY: Duration = Duration::from_millis(5);
/// A runner that starts its first process sooner than this is never reported as preparing.
const PREPARING_DELAY: Duration = Duration::from_millis(750);

/// Follows one attempt. Each report costs the server a commit, so states that pass quickly are
/// not reported at all.
pub struct ProgressReporter {
    policy: ReportStart,
    startup: Startup,
    milestones: [bool; 3],
    /// When the present state is reported, if it lasts.
    due: Option<Instant>,
}

pub fn preparing() -> Obstacle {
    let message = "waiting for its images, files and ports to be set up".to_owned();
    Obstacle { kind: ObstacleKind::Preparing, message }
}

impl ProgressReporter {
    pub fn new(policy: ReportStart, attempt: &Attempt, now: Instant) -> Self {
        let startup = attempt.startup().clone();
        Self { due: due(policy, &startup, now), policy, startup, milestones: [false; 3] }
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

    pub fn updates(
        &mut self,
        attempt: &mut Attempt,
        clock: Clock,
        now: Instant,
    ) -> Option<Progress> {
        self.follow_startup(attempt, clock, now);
        let is_due = self.due.take_if(|due| *due <= now).is_some();
        let milestones = attempt.milestones();
        let [_, _, is_stuck] = milestones;
        match &self.startup {
            Startup::Preparing if !is_stuck => is_due.then(|| Progress::HeldUp(preparing())),
            Startup::HeldUp(obstacle) if !is_stuck => {
                is_due.then(|| Progress::HeldUp(obstacle.clone()))
            }
            _ if is_due || milestones != self.milestones => {
                self.milestones = milestones;
                self.due = None;
                Some(Progress::Running(attempt.running()))
            }
            _ => None,
        }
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
