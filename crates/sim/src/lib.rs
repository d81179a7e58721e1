//! Runs the real core and the real recovery path against a fake engine, store and clock.
//!
//! [`simulate`] lets one seed pick a workload, a user's actions and faults, while an observer
//! checks the promises. [`simulate_services`] does so for a service and a schedule, and
//! [`simulate_team`] for a team.
//! [`scenario::play`] follows a script instead, and prints the decisions.

mod chaos;
mod engine;
mod failure;
mod observer;
mod rig;
mod rules;
pub mod scenario;
mod services;
mod standing;
mod store;
mod tally;
mod team;
mod workload;

pub use chaos::simulate;
pub use failure::Failure;
pub use services::simulate_services;
pub use tally::Tally;
pub use team::simulate_team;
