//! Dates, which follow the system's clock when it is set.

use ganger_spec::Span;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Time;

/// A clock that is set more often than this has its oldest settings forgotten.
const MOST_ERAS: usize = 256;

/// A reading of the system's clock, in microseconds since the Unix epoch. Schedules and `at` go by
/// these.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Date(pub u64);

/// How far the system's clock is ahead of the store's timeline, in microseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Skew(pub i64);

/// Converts between times and dates. Until the clock is first set, the two are the same.
///
/// Setting the clock ahead changes no date that is past. Setting it back shows that it was wrong,
/// and corrects the dates of all that has happened since the machine started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dates {
    /// In order of time.
    eras: Vec<Era>,
}

/// A stretch of the timeline during which the clock was not set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Era {
    from: Time,
    skew: Skew,
    /// See [`ClockChange::steady_since`].
    steady_since: Time,
}

/// News that the system's clock has been set.
#[derive(Debug, Clone, Copy)]
pub struct ClockChange {
    pub skew: Skew,
    /// Since this moment, one steady clock has measured the timeline. How long the machine was
    /// down before that is known only from the system's clock.
    pub steady_since: Time,
}

impl Date {
    pub fn timestamp(self) -> Timestamp {
        let micros = i64::try_from(self.0).unwrap_or(i64::MAX);
        Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Span {
        Span::micros(self.0.saturating_sub(earlier.0))
    }
}

impl From<Timestamp> for Date {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_microsecond().max(0).unsigned_abs())
    }
}

impl Skew {
    pub fn between(time: Time, date: Date) -> Self {
        Self(date.0.wrapping_sub(time.0).cast_signed())
    }

    pub fn date(self, time: Time) -> Date {
        Date(time.0.saturating_add_signed(self.0))
    }

    pub fn time(self, date: Date) -> Time {
        Time(date.0.saturating_add_signed(-self.0))
    }
}

impl Dates {
    /// The present skew.
    pub fn skew(&self) -> Skew {
        self.eras.last().map(|era| era.skew).unwrap_or_default()
    }

    pub fn date(&self, time: Time) -> Date {
        self.era_of(time).map(|era| era.skew).unwrap_or_default().date(time)
    }

    pub fn timestamp(&self, time: Time) -> Timestamp {
        self.date(time).timestamp()
    }

    /// The timestamp for the start of something that lasted until `end`, or that goes on. The
    /// difference of its two timestamps is then its true duration, even if the clock was set
    /// meanwhile.
    pub fn start_timestamp(&self, start: Time, end: Option<Time>) -> Timestamp {
        match self.era_of(end.unwrap_or(Time(u64::MAX))) {
            Some(era) if era.steady_since <= start => era.skew.date(start).timestamp(),
            _ => self.timestamp(start),
        }
    }

    /// The era that a time is in, with its skew corrected if the clock was later set back.
    fn era_of(&self, time: Time) -> Option<Era> {
        let position = self.eras.partition_point(|era| era.from <= time).checked_sub(1)?;
        let era = self.eras[position];
        let later = self.eras[position..].iter();
        let last = later.take_while(|other| other.steady_since == era.steady_since).last()?;
        Some(Era { skew: era.skew.min(last.skew), ..era })
    }

    pub(crate) fn record(&mut self, now: Time, ClockChange { skew, steady_since }: ClockChange) {
        let now = self.eras.last().map_or(now, |last| now.max(last.from));
        if self.eras.last().is_none_or(|last| last.from < steady_since) {
            self.eras.push(Era { from: steady_since, skew: self.skew(), steady_since });
        }
        self.eras.push(Era { from: now, skew, steady_since });
        if self.eras.len() > MOST_ERAS {
            self.eras.drain(..self.eras.len() - MOST_ERAS);
            self.eras[0].from = Time(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each change is when it came, the new skew, and since when the timeline was steady.
    fn after(changes: &[(u64, i64, u64)]) -> Dates {
        let mut dates = Dates::default();
        for &(now, skew, since) in changes {
            dates.record(Time(now), ClockChange { skew: Skew(skew), steady_since: Time(since) });
        }
        dates
    }

    fn dates_of<const N: usize>(dates: &Dates, times: [u64; N]) -> [u64; N] {
        times.map(|time| dates.date(Time(time)).0)
    }

    #[test]
    fn a_jump_ahead_changes_only_later_dates_and_its_correction_leaves_no_trace() {
        assert_eq!(dates_of(&after(&[(200, 5000, 100)]), [50, 150, 250]), [50, 150, 5250]);
        let corrected = after(&[(200, 5000, 100), (300, 0, 100)]);
        assert_eq!(dates_of(&corrected, [50, 150, 250, 350]), [50, 150, 250, 350]);
    }

    #[test]
    fn a_wrong_clock_at_boot_is_corrected_back_to_the_boot_and_no_further() {
        assert_eq!(dates_of(&after(&[(5200, -5000, 5100)]), [50, 5150, 5250]), [50, 150, 250]);
    }

    #[test]
    fn a_mistaken_jump_back_is_undone_by_its_correction() {
        let corrected = after(&[(5200, -5000, 5100), (5300, 0, 5100)]);
        assert_eq!(dates_of(&corrected, [5150, 5350]), [5150, 5350]);
    }

    #[test]
    fn what_spans_a_jump_keeps_its_duration() {
        let dates = after(&[(200, 5000, 100)]);
        assert_eq!(dates.start_timestamp(Time(150), Some(Time(250))), Date(5150).timestamp());
        assert_eq!(dates.start_timestamp(Time(150), Some(Time(160))), Date(150).timestamp());
        assert_eq!(dates.start_timestamp(Time(50), None), Date(50).timestamp());
    }
}
