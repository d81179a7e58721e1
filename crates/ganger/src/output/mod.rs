//! What people and scripts see. Text from users reaches the terminal only through [`out`],
//! [`Screen`] and [`Table`], which make it harmless; tasks' own output is the exception.

pub mod out;
mod screen;
mod table;

pub use self::{screen::Screen, table::Table};
use crate::error::Result;

/// Whether a command's result is for people, or for programs (`--json`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints `value`, as it is or in words.
    pub fn print<T: serde::Serialize>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        match self {
            Self::Text => out::print(text(value)),
            Self::Json => out::json(value),
        }
    }
}
