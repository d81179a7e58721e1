//! When a sidecar init step that has ended runs again. The pace is the kubelet's.

use std::time::{Duration, Instant};

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// After a run this long, the pause is as short as the first.
const STEADY_AFTER: Duration = Duration::from_secs(600);

/// The pauses between the runs of one sidecar, which double up to a limit.
#[derive(Clone, Copy)]
pub struct RestartBackoff {
    /// When the sidecar runs again, if it is waiting to.
    pub due: Option<Instant>,
    started: Instant,
    last_pause: Option<Duration>,
}

impl RestartBackoff {
    pub fn new(now: Instant) -> Self {
        Self { due: None, started: now, last_pause: None }
    }

    /// Whether the sidecar has ended before.
    pub fn has_begun(&self) -> bool {
        self.last_pause.is_some()
    }

    /// Notes that the sidecar has ended, and returns the pause until it is due.
    pub fn ended(&mut self, now: Instant, first_pause: Duration) -> Duration {
        let was_steady = now - self.started >= STEADY_AFTER;
        let pause = match self.last_pause {
            Some(last) if !was_steady => (last * 2).min(LONGEST_PAUSE).max(first_pause),
            _ => first_pause,
        };
        self.due = Some(now + pause);
        self.last_pause = Some(pause);
        pause
    }

    /// Says whether the sidecar is due, and then counts it as started.
    pub fn take_if_due(&mut self, now: Instant) -> bool {
        let is_due = self.due.take_if(|due| *due <= now).is_some();
        if is_due {
            self.started = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_until_a_run_lasts() {
        let mut now = Instant::now();
        let mut backoff = RestartBackoff::new(now);
        let pauses = [1, 1, 1, 1, 600, 1].map(|ran| {
            now += Duration::from_secs(ran);
            let pause = backoff.ended(now, Duration::from_secs(100));
            assert!(!backoff.take_if_due(now));
            now += pause;
            assert!(backoff.take_if_due(now));
            pause.as_secs()
        });
        assert_eq!(pauses, [100, 200, 300, 300, 100, 200]);
    }
}
