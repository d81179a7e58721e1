//! What can be waited for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::BadValue;

/// What one task waits for in another.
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
        parse(text, Self::ALL, Self::as_str)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What one job waits for in another.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum JobCondition {
    Succeeded,
    Failed,
    Ended,
    /// It has ended as failed or cancelled.
    Unsuccessful,
    /// It has been launched, or has ended without that.
    Dequeued,
}

impl JobCondition {
    pub const ALL: [Self; 5] =
        [Self::Succeeded, Self::Failed, Self::Ended, Self::Unsuccessful, Self::Dequeued];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Ended => "ended",
            Self::Unsuccessful => "unsuccessful",
            Self::Dequeued => "dequeued",
        }
    }
}

impl FromStr for JobCondition {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        parse(text, Self::ALL, Self::as_str).map_err(|unknown| match text.parse::<Condition>() {
            Ok(_) => BadValue(format!(
                "`{text}` is a condition of tasks; for a job, use {}",
                Self::ALL.map(Self::as_str).join(", ")
            )),
            Err(_) => unknown,
        })
    }
}

impl fmt::Display for JobCondition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

fn parse<T: Copy, const N: usize>(
    text: &str,
    all: [T; N],
    as_str: fn(T) -> &'static str,
) -> Result<T, BadValue> {
    all.into_iter().find(|known| as_str(*known) == text).ok_or_else(|| {
        let known = all.map(as_str);
        BadValue(match crate::closest(text, known) {
            Some(meant) => format!("{text:?} is not a condition; did you mean `{meant}`?"),
            None => format!("{text:?} is not a condition; use {}", known.join(", ")),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_told_what_to_use_in_place_of_a_condition_of_tasks() {
        for text in ["each", "ready", "started"] {
            let BadValue(message) = text.parse::<JobCondition>().unwrap_err();
            assert!(message.contains("of tasks") && message.contains("dequeued"), "{message}");
        }
    }
}
