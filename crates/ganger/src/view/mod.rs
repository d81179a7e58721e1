//! Jobs, services and their output, in words and as live progress. Nothing here calls the server.

mod annotations;
pub mod job;
mod lines;
pub mod parent;
mod progress;
pub mod task;
mod terminal;
pub mod top;
pub mod words;

pub use self::{
    annotations::{AttemptMarks, Timestamps},
    lines::{Layout, LineWriter},
    progress::{Progress, Tracker, Verbosity},
};
