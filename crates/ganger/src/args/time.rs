//! The value of `--since`.

use std::time::Duration;

use ganger_spec::{BadValue, Span};
use jiff::{Timestamp, civil, tz::TimeZone};

/// A time without a zone is this machine's, a time of day is the latest one, and a duration counts
/// back from now.
pub fn past_time(text: &str) -> Result<Timestamp, BadValue> {
    let now = Timestamp::now();
    let zone = TimeZone::system();
    let time = text
        .parse()
        .ok()
        .or_else(|| zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok())
        .or_else(|| latest_time_of_day(text, now, &zone))
        .or_else(|| now.checked_sub(Duration::from(text.parse::<Span>().ok()?)).ok());
    time.ok_or_else(|| {
        BadValue("write it as 2027-03-14T09:00, 09:00, or an age such as 90m".into())
    })
}

fn latest_time_of_day(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    // A bare number would be read as an hour.
    if !text.contains(':') {
        return None;
    }
    let time: civil::Time = text.parse().ok()?;
    let today = zone.to_datetime(now).date();
    let days = [today, today.yesterday().ok()?];
    let times = days.map(|day| zone.to_timestamp(day.to_datetime(time)));
    times.into_iter().flatten().find(|time| *time <= now)
}
