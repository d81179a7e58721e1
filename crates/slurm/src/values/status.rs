//! How a process has ended.

use std::{fmt, os::unix::process::ExitStatusExt, process::ExitStatus};

use serde::{Deserialize, Serialize};

use super::Signal;

/// How a script, a step or a task has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Exited(u8),
    Killed(Signal),
}

impl Status {
    pub const SUCCESS: Self = Self::Exited(0);
    pub const FAILURE: Self = Self::Exited(1);

    /// The status as a shell gives it.
    pub fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(Signal(signal)) => 128 + signal as u8,
        }
    }

    /// The status as `wait` gives it.
    pub fn raw(self) -> i32 {
        match self {
            Self::Exited(code) => i32::from(code) << 8,
            Self::Killed(Signal(signal)) => signal,
        }
    }
}

impl From<ExitStatus> for Status {
    fn from(status: ExitStatus) -> Self {
        match status.signal() {
            Some(signal) => Self::Killed(Signal(signal)),
            None => Self::Exited(status.code().unwrap_or(1) as u8),
        }
    }
}

/// As `CODE:SIGNAL`.
impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "{code}:0"),
            Self::Killed(Signal(signal)) => write!(f, "0:{signal}"),
        }
    }
}
