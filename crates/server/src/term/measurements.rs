//! Sharing the engine's measurements among the requests that want one.

use std::time::Instant;

use ganger_api::Error;
use ganger_engine::{Measurement, Meter};
use tokio::sync::Mutex;

use crate::os::blocking;

/// Takes one measurement at a time, however many people watch. Each caller gets one that began
/// after it asked, so it sees whatever it has just started.
#[derive(Default)]
pub struct Measurements {
    /// The latest, with the time at which it began.
    latest: Mutex<Option<(Instant, Measurement)>>,
}

impl Measurements {
    pub async fn take(&self, meter: Meter) -> Result<Measurement, Error> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some((began, measurement)) = &*latest
            && *began >= asked
        {
            return Ok(measurement.clone());
        }
        let began = Instant::now();
        let measurement = blocking(move || Ok(meter())).await?;
        *latest = Some((began, measurement.clone()));
        Ok(measurement)
    }
}
