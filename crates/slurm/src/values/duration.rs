//! Time limits, and lengths of time as Slurm prints them.

use ganger_spec::Span;
use jiff::Timestamp;

use super::number;

const DAY: u64 = 86_400;

/// How long a job may run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimeLimit {
    Unlimited,
    Of(Elapsed),
}

impl TimeLimit {
    /// Reads `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, and rounds up to whole minutes.
    pub fn parse(text: &str) -> Option<Self> {
        if ["-1", "infinite", "unlimited"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Some(Self::Unlimited);
        }
        let (days, clock) = match text.split_once('-') {
            Some((days, clock)) => (Some(number::<u32>(days)?), clock),
            None => (None, text),
        };
        let parts: Vec<u32> = clock.split(':').map(number).collect::<Option<_>>()?;
        let [hours, minutes, seconds] = match (days, &parts[..]) {
            (None, &[minutes]) => [0, minutes, 0],
            (None, &[minutes, seconds]) => [0, minutes, seconds],
            (Some(_), &[hours]) => [hours, 0, 0],
            (Some(_), &[hours, minutes]) => [hours, minutes, 0],
            (_, &[hours, minutes, seconds]) => [hours, minutes, seconds],
            _ => return None,
        }
        .map(u64::from);
        let total = u64::from(days.unwrap_or(0)) * DAY + hours * 3600 + minutes * 60 + seconds;
        Some(match total.next_multiple_of(60) {
            0 => Self::Unlimited,
            seconds => Self::of_timeout(Some(Span::secs(seconds.min(Elapsed::LONGEST.0)))),
        })
    }

    /// A timeout cannot be taken away again, so the longest one stands for none.
    pub fn of_timeout(timeout: Option<Span>) -> Self {
        match timeout {
            Some(timeout) if timeout < Span::MAX => Self::Of(timeout.into()),
            _ => Self::Unlimited,
        }
    }

    pub fn timeout(self) -> Option<Span> {
        match self {
            Self::Unlimited => None,
            Self::Of(Elapsed(seconds)) => Some(Span::secs(seconds)),
        }
    }

    pub fn format(self, style: fn(Elapsed) -> String) -> String {
        match self {
            Self::Unlimited => "UNLIMITED".into(),
            Self::Of(limit) => style(limit),
        }
    }
}

/// A number of seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Elapsed(pub u64);

impl Elapsed {
    const LONGEST: Self = Self(Span::MAX.as_micros() / 1_000_000);

    /// How long something has run, which is until now if it has not ended.
    pub fn between(start: Option<Timestamp>, end: Option<Timestamp>) -> Self {
        let Some(start) = start else { return Self(0) };
        Self((end.unwrap_or_else(Timestamp::now).as_second() - start.as_second()).max(0) as u64)
    }

    /// As `sacct` and `scontrol` print it: `[D-]HH:MM:SS`.
    pub fn padded(self) -> String {
        let (days, hours, minutes, seconds) = self.parts();
        let clock = format!("{hours:02}:{minutes:02}:{seconds:02}");
        if days > 0 { format!("{days}-{clock}") } else { clock }
    }

    /// As `squeue` and `sinfo` print it, with no hours unless there are some.
    pub fn brief(self) -> String {
        match self.parts() {
            (0, 0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
            (0, hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
            _ => self.padded(),
        }
    }

    fn parts(self) -> (u64, u64, u64, u64) {
        (self.0 / DAY, self.0 % DAY / 3600, self.0 % 3600 / 60, self.0 % 60)
    }
}

impl From<Span> for Elapsed {
    fn from(span: Span) -> Self {
        Self(span.as_micros() / 1_000_000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_limit_is_rounded_up_to_minutes() {
        for (text, expected) in [
            ("90", "01:30:00"),
            ("0:01", "00:01:00"),
            ("2:30", "00:03:00"),
            ("100:00:00", "4-04:00:00"),
            ("2-3", "2-03:00:00"),
            ("2-3:4", "2-03:04:00"),
            ("0-0:0:61", "00:02:00"),
            ("0", "UNLIMITED"),
            ("Infinite", "UNLIMITED"),
            ("4000000000-0", "UNLIMITED"),
        ] {
            assert_eq!(TimeLimit::parse(text).unwrap().format(Elapsed::padded), expected, "{text}");
        }
        for text in ["", "1h", "1:2:3:4", "1-", "-5", "1.5", "+5", "1-2-3"] {
            assert_eq!(TimeLimit::parse(text), None, "{text}");
        }
    }

    #[test]
    fn the_brief_form_leaves_out_what_is_zero() {
        let printed = [5, 3725, 90_061].map(|seconds| Elapsed(seconds).brief());
        assert_eq!(printed, ["0:05", "1:02:05", "1-01:01:01"]);
    }
}
