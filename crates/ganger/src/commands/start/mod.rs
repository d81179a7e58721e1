//! Commands that hand in work.

pub mod apply;
pub mod attach;
pub mod ephemeral;
mod input;
mod interrupt;
mod job_options;
mod junit;
pub mod run;
pub mod submit;
pub mod trigger;
