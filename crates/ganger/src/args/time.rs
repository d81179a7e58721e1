//! Times in the past, as `--since` and `--until` take them.

use std::time::Duration;

use ganger_spec::{BadValue, Span};
use jiff::{Timestamp, civil, tz::TimeZone};

/// A time without a zone is this machine's. A date is its midnight, a time of day is the last one,
/// and a duration is that long ago.
pub fn past_time(text: &str) -> Result<Timestamp, BadValue> {
    read(text, Timestamp::now(), &TimeZone::system()).ok_or_else(|| {
        BadValue("write it as 2027-03-14, 2027-03-14T09:00, 09:00, or an age such as 2h".into())
    })
}

fn read(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    if let Ok(age) = text.parse::<Span>() {
        return now.checked_sub(Duration::from(age)).ok();
    }
    if let Ok(exact) = text.parse() {
        return Some(exact);
    }
    if let Ok(local) = text.parse::<civil::DateTime>() {
        return zone.to_timestamp(local).ok();
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read_in_the_local_zone() {
        let now = "2027-03-14T08:00Z".parse().unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        for (text, expected) in [
            ("90m", "2027-03-14T06:30:00Z"),
            ("2027-03-01", "2027-02-28T22:00:00Z"),
            ("2027-03-01 09:00", "2027-03-01T07:00:00Z"),
            ("2027-03-01T09:00Z", "2027-03-01T09:00:00Z"),
            ("09:00", "2027-03-14T07:00:00Z"),
            ("11:00", "2027-03-13T09:00:00Z"),
        ] {
            assert_eq!(read(text, now, &zone).unwrap().to_string(), expected);
        }
        for text in ["", "soon", "2027-13-01", "25:00", "-1h"] {
            assert_eq!(read(text, now, &zone), None, "{text:?}");
        }
    }
}
