//! Rewrites of a job: before it is submitted, when it is admitted, or to make one from a service.

pub mod amend;
pub mod frameworks;
pub mod home;
pub mod instance;
pub mod notification;
pub mod on_host;
pub mod overrides;
pub mod pipeline;
pub mod python_hook;
pub mod shrink;
pub mod team;
