//! The values of the options that say what a job waits for.

use std::time::Duration;

use ganger_spec::{BadValue, Concurrency, JobCondition, JobRef, Span};
use jiff::{Timestamp, civil, tz::TimeZone};

/// A time without a zone is this machine's, and a time of day is the next one.
pub fn start_time(text: &str) -> Result<Timestamp, BadValue> {
    let now = Timestamp::now();
    let zone = TimeZone::system();
    let time = text
        .parse()
        .ok()
        .or_else(|| zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok())
        .or_else(|| next_time_of_day(text, now, &zone))
        .or_else(|| after_delay(text, now));
    time.ok_or_else(|| {
        BadValue("write it as 2027-03-14T09:00, 09:00, or a delay such as 90m".into())
    })
}

fn next_time_of_day(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    // A bare number would be read as an hour.
    if !text.contains(':') {
        return None;
    }
    let time: civil::Time = text.parse().ok()?;
    let today = zone.to_datetime(now).date();
    let times = [today, today.tomorrow().ok()?].map(|day| zone.to_timestamp(day.to_datetime(time)));
    times.into_iter().flatten().find(|time| *time > now)
}

fn after_delay(text: &str, now: Timestamp) -> Option<Timestamp> {
    let delay: Span = text.trim_start_matches('+').parse().ok()?;
    now.checked_add(Duration::from(delay)).ok()
}

pub fn awaited_job(text: &str) -> Result<(JobRef, JobCondition), BadValue> {
    match text.split_once(':') {
        Some((job, condition)) => Ok((job.parse()?, condition.parse()?)),
        None => Ok((text.parse()?, JobCondition::Succeeded)),
    }
}

/// Parses `KEY=N`, or a key alone for one job at a time.
pub fn concurrency(text: &str) -> Result<Concurrency, BadValue> {
    let (key, limit) = text.rsplit_once('=').unwrap_or((text, "1"));
    let limit =
        limit.parse().map_err(|_| BadValue("write it as KEY=N, with N at least 1".into()))?;
    Ok(Concurrency { key: key.into(), limit })
}
