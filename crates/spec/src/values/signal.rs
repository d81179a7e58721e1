//! The signals that can ask a task to stop.

use std::{fmt, str::FromStr};

use utoipa::ToSchema;

use crate::{BadValue, values::text::as_text};

/// `SIGTERM`, `SIGINT`, `SIGHUP`, `SIGQUIT`, `SIGUSR1`, `SIGUSR2` or `SIGKILL`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "SIGINT")]
pub struct Signal(u8);

const NAMES: [&str; 7] = ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "KILL"];

impl Signal {
    /// The name without `SIG`. Numbers differ between machines, so engines go by name.
    pub fn short_name(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }
}

impl FromStr for Signal {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let upper = text.to_ascii_uppercase();
        let short = upper.strip_prefix("SIG").unwrap_or(&upper);
        let position = NAMES.iter().position(|name| *name == short);
        position.map(|position| Self(position as u8)).ok_or_else(|| {
            BadValue(format!("{text:?} is not a stop signal; use SIG{}", NAMES.join(", SIG")))
        })
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "SIG{}", self.short_name())
    }
}

as_text!(Signal);
