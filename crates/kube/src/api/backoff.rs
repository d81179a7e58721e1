//! Waiting between the tries of a call.

use std::time::Duration;

use tokio::time::sleep;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// Delays that double up to a limit, with some jitter.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_DELAY)
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        // Callers that all came back at the same moment would be throttled again.
        sleep(self.0 * fastrand::u32(75..=100) / 100).await;
        self.0 = (self.0 * 2).min(LONGEST_DELAY);
    }
}
