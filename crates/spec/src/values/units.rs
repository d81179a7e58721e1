//! Durations and quantities. Printing one and parsing it back gives the same value.

use std::{fmt, num::NonZeroU64, str::FromStr, time::Duration};

use utoipa::ToSchema;

use crate::{BadValue, values::text::as_text};

/// A length of time, such as `90s` or `1h30m`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "1h30m")]
pub struct Span(
    // The microseconds plus one, so that an optional span takes no more room than a span.
    NonZeroU64,
);

const SECOND: u64 = 1_000_000;
const SPAN_UNITS: [(&str, u64); 6] = [
    ("d", 86_400 * SECOND),
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1000),
    ("us", 1),
];

impl Span {
    pub const ZERO: Self = Self::micros(0);
    /// A century: any time plus a span stays far from overflow.
    pub const MAX: Self = Self::secs(36_525 * 86_400);

    pub const fn micros(micros: u64) -> Self {
        Self(NonZeroU64::MIN.saturating_add(micros))
    }

    pub const fn millis(millis: u64) -> Self {
        Self::micros(millis.saturating_mul(1000))
    }

    pub const fn secs(secs: u64) -> Self {
        Self::micros(secs.saturating_mul(SECOND))
    }

    pub const fn as_micros(self) -> u64 {
        self.0.get() - 1
    }

    pub fn as_secs_f64(self) -> f64 {
        self.as_micros() as f64 / SECOND as f64
    }

    pub fn times(self, factor: u64) -> Self {
        Self::micros(self.as_micros().saturating_mul(factor)).min(Self::MAX)
    }

    /// The span cut to its two leading units, for people to read: `1h5m`, `12s`, `340ms`.
    pub fn rough(self) -> Self {
        let precision = match self.as_micros() / SECOND {
            86_400.. => 3600 * SECOND,
            3600.. => 60 * SECOND,
            10.. => SECOND,
            1.. => SECOND / 10,
            0 if self.as_micros() >= 1000 => 1000,
            0 => 1,
        };
        Self::micros(self.as_micros() / precision * precision)
    }
}

impl Default for Span {
    fn default() -> Self {
        Self::ZERO
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Span").field(&self.as_micros()).finish()
    }
}

impl std::ops::Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::micros(self.as_micros().saturating_add(other.as_micros()))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Duration::from_micros(span.as_micros())
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self::micros(duration.as_micros().try_into().unwrap_or(u64::MAX))
    }
}

impl FromStr for Span {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let text = text.trim();
        let fault = match humantime::parse_duration(text).map(Self::from) {
            // The parser reads `M` as months, which nobody who types `5M` means.
            Ok(_) if text.contains('M') => format!("{text:?} is ambiguous: write minutes as `m`"),
            Ok(span) if span <= Self::MAX => return Ok(span),
            Ok(_) => format!("{text:?} is longer than a century"),
            Err(_) if scaled(text, 1).is_some() => {
                format!("{text:?} needs a unit, such as `{text}s` or `{text}m`")
            }
            Err(_) => format!("{text:?} is not a duration, such as `90s`, `1h30m` or `7d`"),
        };
        Err(BadValue(fault))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_in_seconds =
            self.as_micros() == 0 || (SECOND..60 * SECOND).contains(&self.as_micros());
        if is_in_seconds && self.as_micros().is_multiple_of(1000) {
            return write!(f, "{}s", Milli(self.as_micros() / 1000));
        }
        let mut rest = self.as_micros();
        for (unit, size) in SPAN_UNITS {
            if rest >= size {
                write!(f, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

as_text!(Span);

/// An amount exact to a thousandth, such as `2`, `0.25` or `500m`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "0.5")]
pub struct Milli(pub u64);

impl Milli {
    pub const ONE: Self = Self(1000);
    /// The most that can be asked for: small enough that a job's replicas together cannot overflow.
    pub const MAX: Self = Self::whole(100_000_000);

    pub const fn whole(count: u64) -> Self {
        Self(count * 1000)
    }

    pub fn rounded_up(self) -> u64 {
        self.0.div_ceil(Self::ONE.0)
    }
}

impl FromStr for Milli {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let text = text.trim();
        let thousandths = match text.strip_suffix('m') {
            Some(number) => scaled(number, 1),
            None => scaled(text, 1000),
        };
        match thousandths {
            Some(amount) if amount <= Self::MAX.0.into() => Ok(Self(amount as u64)),
            Some(_) => Err(BadValue(format!("{text:?} is more than {}", Self::MAX))),
            None => Err(BadValue(format!("{text:?} is not an amount, such as `2` or `0.5`"))),
        }
    }
}

impl fmt::Display for Milli {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 % 1000 {
            0 => write!(f, "{}", self.0 / 1000),
            part => write!(f, "{}.{}", self.0 / 1000, format!("{part:03}").trim_end_matches('0')),
        }
    }
}

as_text!(Milli);

/// A size, such as `512Mi` (powers of 1024) or `4GB` (powers of 1000).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "4Gi")]
pub struct Bytes(pub u64);

const SIZE_PREFIXES: [&str; 5] = ["K", "M", "G", "T", "P"];

impl Bytes {
    pub const MIB: Self = Self(1 << 20);
    pub const MAX: Self = Self(1 << 50);

    /// The size to one decimal, for people to read: `1.5Gi`.
    pub fn rough(self) -> String {
        let Some(power) = (1..=5).rev().find(|power| self.0 >= 1 << (10 * power)) else {
            return self.0.to_string();
        };
        let amount = format!("{:.1}", self.0 as f64 / (1u64 << (10 * power)) as f64);
        format!("{}{}i", amount.trim_end_matches(".0"), SIZE_PREFIXES[power - 1])
    }
}

impl FromStr for Bytes {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let text = text.trim();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_ascii_uppercase();
        let unit = unit.strip_suffix('B').unwrap_or(&unit);
        let (prefix, base) = unit.strip_suffix('I').map_or((unit, 1000u64), |rest| (rest, 1024));
        let power = SIZE_PREFIXES.iter().position(|known| *known == prefix);
        let factor =
            if unit.is_empty() { Some(1) } else { power.map(|power| base.pow(power as u32 + 1)) };
        match factor.and_then(|factor| scaled(number.trim_end(), factor)) {
            Some(bytes) if bytes <= Self::MAX.0.into() => Ok(Self(bytes as u64)),
            Some(_) => Err(BadValue(format!("{text:?} is more than {}", Self::MAX))),
            None => Err(BadValue(format!("{text:?} is not a size, such as `512Mi` or `4GB`"))),
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, prefix) in SIZE_PREFIXES.iter().enumerate().rev() {
            for (base, suffix) in [(1024u64, "i"), (1000, "B")] {
                let size = base.pow(index as u32 + 1);
                if self.0 >= size && self.0.is_multiple_of(size) {
                    return write!(f, "{}{prefix}{suffix}", self.0 / size);
                }
            }
        }
        self.0.fmt(f)
    }
}

as_text!(Bytes);

/// A plain decimal times `factor`, rounded up, with no floating point in between.
fn scaled(decimal: &str, factor: u64) -> Option<u128> {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let digits = format!("{whole}{fraction}");
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    Some(digits.parse::<u128>().ok()?.saturating_mul(factor.into()).div_ceil(divisor))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reprinted<T: FromStr<Err = BadValue> + ToString>(text: &str) -> String {
        text.parse::<T>().map_or_else(|error| error.0, |value| value.to_string())
    }

    #[test]
    fn durations_are_printed_in_their_largest_units_and_need_one_when_typed() {
        for (typed, printed) in [
            ("90s", "1m30s"),
            ("1h 30m", "1h30m"),
            ("1.5h", "1h30m"),
            ("2500ms", "2.5s"),
            ("0", "0s"),
            ("2 weeks", "14d"),
            ("30", "\"30\" needs a unit, such as `30s` or `30m`"),
            ("5M", "\"5M\" is ambiguous: write minutes as `m`"),
        ] {
            assert_eq!(reprinted::<Span>(typed), printed);
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (typed, bytes) in [
            ("4Gi", 4 << 30),
            ("4GiB", 4 << 30),
            ("4GB", 4_000_000_000),
            ("4 g", 4_000_000_000),
            ("1.5Gi", 1536 << 20),
            ("512m", 512_000_000),
        ] {
            assert_eq!(typed.parse(), Ok(Bytes(bytes)));
            assert_eq!(Bytes(bytes).to_string().parse(), Ok(Bytes(bytes)));
        }
        for typed in ["", "Gi", "-1Gi", "1,5Gi", "4Gx", "4i", "2Pi"] {
            assert!(typed.parse::<Bytes>().is_err(), "{typed}");
        }
    }

    #[test]
    fn amounts_round_up_to_a_thousandth() {
        for (typed, printed) in [("2", "2"), (".25", "0.25"), ("500m", "0.5"), ("0.0001", "0.001")]
        {
            assert_eq!(reprinted::<Milli>(typed), printed);
        }
    }
}
