//! How replicas find each other: host names and named ports.

use std::{fmt, str::FromStr};

use utoipa::ToSchema;

use crate::{BadValue, Name, values::text::as_text};

/// The number that a named port has in a container, or `any`. On the host it is always allocated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "any")]
pub struct PortNumber(pub Option<u16>);

impl FromStr for PortNumber {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text.parse() {
            Ok(number @ 1..) => Ok(Self(Some(number))),
            _ if text == "any" => Ok(Self(None)),
            _ => Err(BadValue(format!("{text:?} is not a port from 1 to 65535, or `any`"))),
        }
    }
}

impl fmt::Display for PortNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(number) => number.fmt(f),
            None => f.write_str("any"),
        }
    }
}

as_text!(PortNumber);

/// A port by its number, or by its name among the task's `ports`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Port {
    Number(u16),
    Named(Name),
}

impl FromStr for Port {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        if !text.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit()) {
            return text.parse().map(Self::Named);
        }
        match text.parse() {
            Ok(number @ 1..) => Ok(Self::Number(number)),
            _ => Err(BadValue(format!("{text:?} is not a port from 1 to 65535"))),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}

as_text!(Port);

/// Splits one of a task's `hostnames` into the name and, if it ends in `@INDEX`, the only replica
/// that has it.
pub fn split_hostname(written: &str) -> (&str, Option<u32>) {
    if let Some((name, index)) = written.rsplit_once('@')
        && let Ok(index) = index.parse()
    {
        return (name, Some(index));
    }
    (written, None)
}
