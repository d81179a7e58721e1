//! What can be waited for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::BadValue;

/// What one task or job waits for in another.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Started,
    Ready,
    Succeeded,
    Failed,
    Ended,
    /// Each replica waits only for the success of the other task's replica with its own index.
    Each,
}

impl Condition {
    pub const ALL: [Self; 6] =
        [Self::Started, Self::Ready, Self::Succeeded, Self::Failed, Self::Ended, Self::Each];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Ready => "ready",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Ended => "ended",
            Self::Each => "each",
        }
    }

    /// Whether the waiting task runs beside the task that it waits for, rather than after it.
    pub fn runs_alongside(self) -> bool {
        matches!(self, Self::Started | Self::Ready)
    }
}

impl FromStr for Condition {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        Self::ALL.into_iter().find(|known| known.as_str() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str);
            BadValue(match crate::closest(text, known) {
                Some(meant) => format!("{text:?} is not a condition; did you mean `{meant}`?"),
                None => format!("{text:?} is not a condition; use {}", known.join(", ")),
            })
        })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
