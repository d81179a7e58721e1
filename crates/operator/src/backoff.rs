//! How long to wait before looking again.

use std::time::Duration;

/// Delays that double from a quarter of a second to half a minute.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(250), Duration::from_secs(30));
        self.0
    }
}
