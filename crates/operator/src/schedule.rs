//! When a CronJob is due.

use std::{ops::RangeInclusive, time::Duration};

use ganger_spec::Span;
use jiff::{Timestamp, civil::Date, tz::TimeZone};

/// The 29th of February can be this many days away.
const HORIZON: usize = 8 * 366;

pub enum Timetable {
    Every { seconds: i64 },
    Calendar(Calendar),
}

/// Each field has a bit for every number that matches.
pub struct Calendar {
    minutes: u64,
    hours: u64,
    days: u64,
    months: u64,
    weekdays: u64,
    /// Both day fields are restricted, so either may match.
    takes_either_day: bool,
    zone: TimeZone,
}

impl Timetable {
    /// The default zone is UTC.
    pub fn new(cron: &str, zone: Option<&str>) -> Result<Self, String> {
        if let Some(period) = cron.strip_prefix("@every ") {
            let period: Span = period.parse().map_err(|error| format!("spec.schedule: {error}"))?;
            let seconds = Duration::from(period).as_secs().clamp(1, i32::MAX as u64);
            return Ok(Self::Every { seconds: seconds as i64 });
        }
        let zone = zone.map_or(Ok(TimeZone::UTC), TimeZone::get);
        let zone = zone.map_err(|error| format!("spec.timeZone: {error}"))?;
        let calendar = Calendar::new(cron, zone).map(Self::Calendar);
        calendar.ok_or_else(|| format!("spec.schedule: {cron:?} is not a schedule"))
    }

    /// The latest time after `last` that has come, and the first that has not.
    pub fn around(&self, last: Timestamp, now: Timestamp) -> [Option<Timestamp>; 2] {
        let [due, next] = match self {
            Self::Every { seconds } => {
                let passed = (now.as_second() - last.as_second()).max(0) / seconds;
                [passed, passed + 1]
                    .map(|count| Timestamp::from_second(last.as_second() + count * seconds).ok())
            }
            Self::Calendar(calendar) => {
                let today = calendar.zone.to_datetime(now).date();
                let days = |step: fn(Date) -> Option<Date>| {
                    std::iter::successors(Some(today), move |day| step(*day)).take(HORIZON)
                };
                [
                    days(|day| day.yesterday().ok())
                        .find_map(|day| calendar.times_on(day).filter(|it| *it <= now).max()),
                    days(|day| day.tomorrow().ok())
                        .find_map(|day| calendar.times_on(day).filter(|it| *it > now).min()),
                ]
            }
        };
        [due.filter(|due| *due > last), next]
    }
}

impl Calendar {
    fn new(cron: &str, zone: TimeZone) -> Option<Self> {
        let cron = match cron {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            fields => fields,
        };
        let [minute, hour, day, month, weekday] =
            Vec::from_iter(cron.split_whitespace()).try_into().ok()?;
        Some(Self {
            minutes: field(minute, 0..=59, "")?,
            hours: field(hour, 0..=23, "")?,
            days: field(day, 1..=31, "")?,
            months: field(month, 1..=12, "jan feb mar apr may jun jul aug sep oct nov dec")?,
            weekdays: field(weekday, 0..=6, "sun mon tue wed thu fri sat")?,
            takes_either_day: [day, weekday].iter().all(|it| !matches!(*it, "*" | "?" | "*/1")),
            zone,
        })
    }

    fn times_on(&self, date: Date) -> impl Iterator<Item = Timestamp> {
        let has = |bits: u64, number: i8| bits >> number & 1 == 1;
        let by_number = has(self.days, date.day());
        let by_name = has(self.weekdays, date.weekday().to_sunday_zero_offset());
        let is_day =
            if self.takes_either_day { by_number || by_name } else { by_number && by_name };
        let is_day = is_day && has(self.months, date.month());
        (0..24).filter(move |hour| is_day && has(self.hours, *hour)).flat_map(move |hour| {
            let minutes = (0..60).filter(move |minute| has(self.minutes, *minute));
            minutes.filter_map(move |it| self.zone.to_timestamp(date.at(hour, it, 0, 0)).ok())
        })
    }
}

fn field(text: &str, all: RangeInclusive<usize>, names: &str) -> Option<u64> {
    let number = |text: &str| {
        let named = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(text));
        named.map(|at| all.start() + at).or(text.parse().ok()).filter(|it| all.contains(it))
    };
    text.split(',').try_fold(0, |bits, term| {
        let (range, step) = term.split_once('/').unwrap_or((term, "1"));
        let numbers = match range.split_once('-') {
            Some((first, last)) => number(first)?..=number(last)?,
            None if matches!(range, "*" | "?") => all.clone(),
            None if term.contains('/') => number(range)?..=*all.end(),
            None => number(range)?..=number(range)?,
        };
        let step = step.parse().ok().filter(|step| *step > 0)?;
        Some(numbers.step_by(step).fold(bits, |bits, number| bits | 1 << number))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_missed_time_is_due() {
        // A Tuesday, and the Thursday after.
        let [last, now] =
            ["2030-01-01T00:00:00Z", "2030-01-03T10:20:30Z"].map(|it| it.parse().unwrap());
        let around = |cron| {
            let times = Timetable::new(cron, None).unwrap().around(last, now);
            times.map(|it| it.map(|it| it.to_string()[..16].to_owned()).unwrap_or_default())
        };
        assert_eq!(around("*/15 * * * *"), ["2030-01-03T10:15", "2030-01-03T10:30"]);
        assert_eq!(around("0 3 2 * sat"), ["2030-01-02T03:00", "2030-01-05T03:00"]);
        assert_eq!(around("@every 5h"), ["2030-01-03T07:00", "2030-01-03T12:00"]);
        assert_eq!(around("@monthly"), ["", "2030-02-01T00:00"]);
        assert_eq!(around("0 0 29 feb *"), ["", "2032-02-29T00:00"]);
        assert_eq!(around("0 0 30 2 *"), ["", ""]);
    }
}
