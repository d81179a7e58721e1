//! Commands that look at jobs and services, and change nothing.

pub mod events;
pub mod fetch;
pub mod logs;
pub mod ls;
mod service_logs;
pub mod show;
pub mod status;
pub mod tasks;
pub mod top;
pub mod usage;
pub mod wait;
pub mod why;
