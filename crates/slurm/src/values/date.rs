//! Points in time, which are this machine's local time.

use jiff::{
    SignedDuration, Timestamp, ZonedDateTime,
    civil::{Date, Time, time},
    tz::TimeZone,
};

use super::number;

/// Which day is meant by a time of day alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tense {
    /// The next time that the clock shows it, as for `--begin`.
    Future,
    /// Today, as for `sacct`.
    Past,
}

pub fn format_date(time: Timestamp) -> String {
    TimeZone::system().to_datetime(time).strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// Reads `now` with any offset, or else a day, a time of day, or both.
pub fn parse_date(text: &str, tense: Tense, now: &ZonedDateTime) -> Option<Timestamp> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(offset) = text.strip_prefix("now") {
        return now.timestamp().checked_add(parse_offset(offset)?).ok();
    }
    let at = |day: Date, time| now.time_zone().to_timestamp(day.to_datetime(time)).ok();
    if let Some(day) = parse_day(&text, now) {
        return at(day, Time::midnight());
    }
    if let Some(time) = parse_time_of_day(&text) {
        let is_tomorrow = tense == Tense::Future && time < now.time();
        return at(if is_tomorrow { now.date().tomorrow().ok()? } else { now.date() }, time);
    }
    text.match_indices(['t', '-', ' ']).find_map(|(between, _)| {
        at(parse_day(&text[..between], now)?, parse_time_of_day(&text[between + 1..])?)
    })
}

fn parse_offset(text: &str) -> Option<SignedDuration> {
    let (sign, rest) = match text.trim_start().split_at_checked(1) {
        None => return Some(SignedDuration::ZERO),
        Some(("+", rest)) => (1, rest.trim_start()),
        Some(("-", rest)) => (-1, rest.trim_start()),
        Some(_) => return None,
    };
    let unit = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let count: u32 = number(&rest[..rest.len() - unit.len()])?;
    let seconds = match unit.trim().trim_end_matches('s') {
        "" | "second" => 1,
        "minute" => 60,
        "hour" => 3600,
        "day" => 86_400,
        "week" => 604_800,
        _ => return None,
    };
    Some(SignedDuration::from_secs(sign * i64::from(count) * seconds))
}

/// Reads `today`, `tomorrow`, `YYYY-MM-DD`, or `MMDD[YY]` with or without `/` or `.` between.
fn parse_day(text: &str, now: &ZonedDateTime) -> Option<Date> {
    let parts: Vec<&str> = match text {
        "today" => return Some(now.date()),
        "tomorrow" => return now.date().tomorrow().ok(),
        _ if text.contains('-') => return Date::strptime("%Y-%m-%d", text).ok(),
        _ if text.contains(['/', '.']) => text.split(['/', '.']).collect(),
        _ => (0..text.len()).step_by(2).map(|at| text.get(at..at + 2)).collect::<Option<_>>()?,
    };
    let (month, day, year) = match parts[..] {
        [month, day] => (month, day, now.year()),
        [month, day, year] if year.len() == 2 => (month, day, 2000 + number::<i16>(year)?),
        _ => return None,
    };
    Date::new(year, number(month)?, number(day)?).ok()
}

fn parse_time_of_day(text: &str) -> Option<Time> {
    let hour = match text {
        "midnight" => 0,
        "elevenses" => 11,
        "noon" => 12,
        "fika" => 15,
        "teatime" => 16,
        _ => {
            let text = text.replace(' ', "");
            let formats = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p"];
            return formats.iter().find_map(|format| Time::strptime(format, &text).ok());
        }
    };
    Some(time(hour, 0, 0, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_in_each_spelling() {
        let now: ZonedDateTime = "2027-03-10T14:00[Europe/Stockholm]".parse().unwrap();
        let read = |text, tense| {
            parse_date(text, tense, &now).map(|at| now.time_zone().to_datetime(at).to_string())
        };
        for (text, expected) in [
            ("now", "2027-03-10T14:00:00"),
            ("now+90", "2027-03-10T14:01:30"),
            ("NOW+1hour", "2027-03-10T15:00:00"),
            ("now-2days", "2027-03-08T14:00:00"),
            ("16:30", "2027-03-10T16:30:00"),
            ("9:15:05 PM", "2027-03-10T21:15:05"),
            ("noon", "2027-03-11T12:00:00"),
            ("tomorrow", "2027-03-11T00:00:00"),
            ("2027-04-01", "2027-04-01T00:00:00"),
            ("2027-04-01T03:00", "2027-04-01T03:00:00"),
            ("04/01/28-03:00:01", "2028-04-01T03:00:01"),
            ("0401", "2027-04-01T00:00:00"),
        ] {
            assert_eq!(read(text, Tense::Future).as_deref(), Some(expected), "{text}");
        }
        assert_eq!(read("noon", Tense::Past).unwrap(), "2027-03-10T12:00:00");
        for text in ["", "soon", "now+1fortnight", "25:00", "2027-02-30", "é1é"] {
            assert_eq!(read(text, Tense::Future), None, "{text}");
        }
    }
}
