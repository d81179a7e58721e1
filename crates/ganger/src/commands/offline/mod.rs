//! Commands that need no server, and start none.

pub mod check;
pub mod convert;
pub mod generate;
pub mod simulate;
