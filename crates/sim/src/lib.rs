//! Runs the real core and the real recovery path against a fake engine, store and clock.
//!
//! [`simulate`] lets one seed pick a workload, a user's actions and faults, while an observer
//! checks the promises. [`scenario::play`] follows a script instead, and prints the decisions.

mod chaos;
mod engine;
mod observer;
mod rig;
mod rules;
pub mod scenario;
mod store;
mod tally;
mod workload;

pub use chaos::{Failure, simulate};
pub use tally::Tally;
