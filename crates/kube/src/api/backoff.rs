//! Spacing out calls: the tries of one, and those of many callers together.

use std::{cell::Cell, time::Duration};

use tokio::time::{Instant, sleep};

/// Delays that double up to a limit, with some jitter.
pub struct Backoff {
    delay: Duration,
    longest: Duration,
}

impl Default for Backoff {
    /// For a call that is needed as soon as the API server answers again.
    fn default() -> Self {
        Self::between(Duration::from_millis(100), Duration::from_secs(5))
    }
}

impl Backoff {
    pub fn between(first: Duration, longest: Duration) -> Self {
        Self { delay: first, longest }
    }

    /// For a call that each of many pods may be refused for long.
    pub fn while_refused() -> Self {
        Self::between(Duration::from_millis(100), Duration::from_secs(60))
    }

    pub fn next_delay(&mut self) -> Duration {
        // Callers that all came back at the same moment would be throttled again.
        let delay = self.delay * fastrand::u32(75..=100) / 100;
        self.delay = (self.delay * 2).min(self.longest);
        delay
    }

    pub async fn wait(&mut self) {
        sleep(self.next_delay()).await;
    }
}

/// Lets a burst of calls through, and then one for each interval, however many callers there are.
pub struct RateLimit {
    interval: Duration,
    burst: u32,
    /// When the calls so far will have been paid for.
    paid_at: Cell<Instant>,
}

impl RateLimit {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, paid_at: Cell::new(Instant::now()) }
    }

    /// Whether a call may be made now. If so, it is counted.
    pub fn admits(&self, now: Instant) -> bool {
        let paid_at = self.paid_at.get().max(now) + self.interval;
        let is_admitted = paid_at <= now + self.interval * self.burst;
        if is_admitted {
            self.paid_at.set(paid_at);
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_admits_a_burst_and_then_one_call_for_each_interval() {
        let limit = RateLimit::new(Duration::from_secs(1), 3);
        let start = Instant::now();
        let admitted_at = |seconds| {
            (0..900).filter(|_| limit.admits(start + Duration::from_secs(seconds))).count()
        };
        assert_eq!([0, 1, 3, 100].map(admitted_at), [3, 1, 2, 3]);
    }
}
