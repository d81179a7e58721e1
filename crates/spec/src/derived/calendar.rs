//! The times at which a schedule is due.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Year},
};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::{BadValue, Schedule, Span};

/// The times at which a schedule is due, in its time zone. There is at least one.
#[derive(Debug, Clone)]
pub struct Calendar {
    rule: Rule,
    pub zone: TimeZone,
}

#[derive(Debug, Clone)]
enum Rule {
    Cron(Box<Cron>),
    /// At each multiple of this many seconds since the Unix epoch.
    Every(i64),
}

impl Rule {
    fn parse(text: &str) -> Result<Self, BadValue> {
        if let Some(period) = text.strip_prefix("@every ") {
            return match period.trim().parse::<Span>()?.as_micros() {
                micros @ 1.. if micros % 1_000_000 == 0 => {
                    Ok(Self::Every(micros as i64 / 1_000_000))
                }
                _ => Err(BadValue("the period is a whole number of seconds, from 1s".into())),
            };
        }
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
        let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(if text == "@midnight" { "@daily" } else { text });
        cron.map(|cron| Self::Cron(cron.into())).map_err(|error| {
            BadValue(format!(
                "{text:?} is not a schedule, such as `0 3 * * *` or `@daily`: {error}"
            ))
        })
    }
}

impl Calendar {
    /// The schedule's calendar, or the name of the field that is wrong and why.
    pub fn of(schedule: &Schedule) -> Result<Self, (&'static str, BadValue)> {
        let named = |name: &str| {
            let hint = format!("{name:?} is not a time zone, such as `Europe/Oslo` or `UTC`");
            TimeZone::get(name).map_err(|_| ("time_zone", BadValue(hint)))
        };
        let zone = schedule.time_zone.as_deref().map_or(Ok(TimeZone::UTC), named)?;
        let rule = Rule::parse(schedule.cron.trim()).map_err(|fault| ("cron", fault))?;
        let calendar = Self { rule, zone };
        match calendar.next_after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(calendar),
            None => Err(("cron", BadValue(format!("{:?} is never due", schedule.cron)))),
        }
    }

    /// The first due time that is strictly later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let second = time.as_second();
        let next = match &self.rule {
            Rule::Every(period) => Timestamp::from_second((second / period + 1) * period).ok()?,
            Rule::Cron(cron) => {
                let from =
                    Timestamp::from_second(second).ok()?.to_zoned_datetime(self.zone.clone());
                cron.find_next_occurrence(&from, false).ok()?.timestamp()
            }
        };
        (next > time).then_some(next)
    }

    /// The last due time after `since` and up to `now`. Bisection keeps a long wait cheap.
    pub fn latest_between(&self, since: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let first_after = |time| self.next_after(time).filter(|due| *due <= now);
        let mut latest = first_after(since)?;
        let mut none_after = now;
        while none_after.duration_since(latest) >= SignedDuration::from_secs(1) {
            let middle = latest + none_after.duration_since(latest) / 2;
            match first_after(middle) {
                Some(later) => latest = later,
                None => none_after = middle,
            }
        }
        Some(latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calendar(cron: &str) -> Calendar {
        let time_zone = Some("America/New_York".into());
        Calendar::of(&Schedule { cron: cron.into(), time_zone, ..Schedule::default() }).unwrap()
    }

    /// The next few times, by the wall clock.
    fn times(cron: &str, from: &str) -> Vec<String> {
        let calendar = calendar(cron);
        let next = |time: &Timestamp| calendar.next_after(*time);
        let show = |time: Timestamp| {
            time.to_zoned_datetime(calendar.zone.clone()).strftime("%d %R %Z").to_string()
        };
        std::iter::successors(from.parse().ok(), next).skip(1).take(3).map(show).collect()
    }

    #[test]
    fn a_time_that_the_clock_skips_is_due_once_as_it_jumps() {
        for cron in ["0 2 * * *", "30 2 * * *", "0,30 2 * * *"] {
            let found = times(cron, "2027-03-13T12:00Z");
            assert!(found[0] == "14 03:00 EDT" && found[1].starts_with("15 02:"), "{found:?}");
        }
    }

    #[test]
    fn a_time_that_the_clock_repeats_is_due_once_and_a_period_goes_on() {
        assert_eq!(
            times("30 1 * * *", "2027-11-06T12:00Z"),
            ["07 01:30 EDT", "08 01:30 EST", "09 01:30 EST"]
        );
        assert_eq!(times("30 1 * * *", "2027-11-07T06:10Z")[0], "08 01:30 EST");
        assert_eq!(
            times("30 * * * *", "2027-11-07T05:00Z"),
            ["07 01:30 EDT", "07 01:30 EST", "07 02:30 EST"]
        );
    }

    #[test]
    fn a_day_of_the_month_counts_beside_a_weekday() {
        assert_eq!(
            times("0 9 13 * mon", "2027-01-05T00:00Z"),
            ["11 09:00 EST", "13 09:00 EST", "18 09:00 EST"]
        );
    }

    #[test]
    fn the_latest_due_time_is_the_one_that_stepping_finds() {
        let since: Timestamp = "2027-03-12T00:00:00.5Z".parse().unwrap();
        for cron in ["*/7 * * * *", "0 2 * * *", "@every 90s", "* * 3 * * *", "@midnight"] {
            let calendar = calendar(cron);
            for minutes in [0, 1, 7, 1440, 3299, 3300] {
                let now = since + SignedDuration::from_mins(minutes);
                let all =
                    std::iter::successors(Some(since), |time| calendar.next_after(*time)).skip(1);
                assert_eq!(
                    calendar.latest_between(since, now),
                    all.take_while(|time| *time <= now).last()
                );
            }
        }
    }

    #[test]
    fn a_schedule_that_is_never_due_is_refused() {
        for cron in ["0 0 30 2 *", "61 * * * *", "daily", "@every 0s", "@every 1500ms", ""] {
            assert!(
                Calendar::of(&Schedule { cron: cron.into(), ..Schedule::default() }).is_err(),
                "{cron}"
            );
        }
    }
}
