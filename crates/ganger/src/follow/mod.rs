//! Staying with work until it ends: waiting while progress is shown, and interactive sessions.

mod console;
mod detach;
pub mod job;
pub mod parent;

pub use self::console::{Connection, Console, SessionEnd};
