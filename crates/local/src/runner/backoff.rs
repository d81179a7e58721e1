//! When a sidecar step that has ended runs again. The pace is the kubelet's.

use std::time::{Duration, Instant};

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// After a run this long, the pause is as short as the first.
const STEADY_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct RestartBackoff {
    pub due: Option<Instant>,
    started: Instant,
    last_pause: Option<Duration>,
}

impl RestartBackoff {
    pub fn new(now: Instant) -> Self {
        Self { due: None, started: now, last_pause: None }
    }

    pub fn has_begun(&self) -> bool {
        self.last_pause.is_some()
    }

    /// Returns the pause until it is due.
    pub fn ended(&mut self, now: Instant, first_pause: Duration) -> Duration {
        let last = self.last_pause.filter(|_| now - self.started < STEADY_AFTER);
        let pause = last.map_or(first_pause, |last| (last * 2).min(LONGEST_PAUSE).max(first_pause));
        (self.due, self.last_pause) = (Some(now + pause), Some(pause));
        pause
    }

    /// Says whether it is due, and then counts it as started.
    pub fn take_if_due(&mut self, now: Instant) -> bool {
        let is_due = self.due.take_if(|due| *due <= now).is_some();
        self.started = if is_due { now } else { self.started };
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
