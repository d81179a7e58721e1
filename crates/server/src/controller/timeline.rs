//! The store's timeline, and how the system's clock stands to it.

use std::{fs, path::PathBuf};

use ganger_client::Home;
use ganger_controller::{InstallationId, history, load};
use ganger_core::{ClockChange, Date, Skew, Time};
use ganger_engine::Clock;
use ganger_linux::BootId;
use ganger_spec::Span;
use ganger_store::Read;
use serde::{Deserialize, Serialize};

/// A change of the system's clock by fewer microseconds than this is not worth a commit.
const TOLERANCE: i64 = 50_000;

/// Where a server takes up the store's timeline. It is kept in the state folder, so that the next
/// server of the same boot goes on with the same clock, whatever the system's says by then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub clock: Clock,
    boot: BootId,
    steady_since: Time,
    /// The store whose timeline this is.
    installation: InstallationId,
    #[serde(skip)]
    path: PathBuf,
}

impl Timeline {
    /// Goes on with the last server's clock if that still holds, and otherwise starts a new one.
    pub fn resume(
        home: &Home,
        store: &impl Read,
        installation: InstallationId,
    ) -> anyhow::Result<Self> {
        let path = home.run().join("clock.json");
        let boot = BootId::current()?;
        let latest = history::latest_time(store)?.unwrap_or_default();
        let kept = fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        if let Some(kept) = kept
            && (kept.boot, kept.installation) == (boot, installation)
            && kept.clock.now() >= latest
        {
            return Ok(Self { path, ..kept });
        }
        let now = time_after_outage(Clock::system_date(), load::dates(store)?.skew(), latest);
        let timeline =
            Self { clock: Clock::starting_at(now), boot, steady_since: now, installation, path };
        timeline.save();
        Ok(timeline)
    }

    /// How the system's clock has changed, or `None` if it is where `stored` has it.
    pub fn check(&self, stored: Skew) -> Option<ClockChange> {
        // The system's clock is read between two readings of ours, as this thread can be held up.
        let before = self.clock.now();
        let date = Clock::system_date();
        let after = self.clock.now();
        let [Skew(most), Skew(least)] = [before, after].map(|time| Skew::between(time, date));
        if (least - TOLERANCE..=most + TOLERANCE).contains(&stored.0) {
            return None;
        }
        Some(ClockChange { skew: Skew(least), steady_since: self.steady_since })
    }

    /// Writes the timeline's file again if it has been deleted.
    pub fn restore_file(&self) {
        if !self.path.exists() {
            self.save();
        }
    }

    /// A full disk must not keep the server from working.
    fn save(&self) {
        if let Ok(json) = serde_json::to_vec(self) {
            let _ = fs::write(&self.path, json);
        }
    }
}

/// Only the system's clock can say how long the machine was down. Counting too little delays a
/// deadline, and counting too much deletes history, so the earlier reading that makes sense is
/// taken.
fn time_after_outage(today: Date, skew: Skew, latest: Time) -> Time {
    // If the clock was behind, it may have been put right since.
    let readings = [skew.time(today), Skew::default().time(today)];
    let plausible = readings.into_iter().filter(|time| *time > latest && *time <= readings[0]);
    plausible.min().unwrap_or(latest + Span::micros(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_never_counted_longer_for_a_clock_that_was_once_set() {
        let after = |today, skew| time_after_outage(Date(today), Skew(skew), Time(1000)).0;
        assert_eq!(after(1010, 0), 1010);
        // The clock was set ahead, or back, and has stayed so.
        assert_eq!([after(1510, 500), after(510, -500)], [1010, 1010]);
        // The clock was set ahead, or back, and the reboot has undone that.
        assert_eq!([after(1010, 500), after(1010, -500)], [1001, 1010]);
        assert_eq!(after(5, 0), 1001);
    }
}
