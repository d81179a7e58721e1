//! The exit codes that a retry or a policy is limited to.

use std::{fmt, str::FromStr};

use utoipa::ToSchema;

use crate::{BadValue, values::text::as_text};

/// One exit code, such as `75`, or a range, such as `129-255`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "129-255")]
pub struct ExitCodes([u8; 2]);

impl ExitCodes {
    /// The codes from `first` to `last`, or `None` unless both are at least 1 and in order.
    pub fn between(first: u8, last: u8) -> Option<Self> {
        (1..=last).contains(&first).then_some(Self([first, last]))
    }

    pub fn codes(self) -> std::ops::RangeInclusive<u8> {
        let Self([first, last]) = self;
        first..=last
    }
}

impl FromStr for ExitCodes {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
        ends.and_then(|(first, last)| Self::between(first, last)).ok_or_else(|| {
            BadValue(format!(
                "{text:?} is not an exit code from 1 to 255, or a range such as `129-255`"
            ))
        })
    }
}

impl fmt::Display for ExitCodes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            [first, last] if first == last => write!(f, "{first}"),
            [first, last] => write!(f, "{first}-{last}"),
        }
    }
}

as_text!(ExitCodes);
