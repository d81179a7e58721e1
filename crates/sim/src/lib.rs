//! Runs the real core and the real recovery path against a fake engine, store and clock.
//!
//! The parts, from the bottom up:
//!
//! - `random`, `scale`, `tally`: small random choices, the size of a run, and counts of what it has
//!   reached.
//! - `engine`, `store`: the fakes, which can be made to fail.
//! - `rig`: the real controller, connected to the fakes.
//! - `failure`: a broken promise, with the history that led to it.
//! - `workload`: random clusters, jobs and behaviour of processes.
//! - `chaos`, `services`, `team`: [`simulate`], [`simulate_services`] and [`simulate_team`]. Each
//!   lets one seed pick a workload, users' actions and faults, while an observer of its own checks
//!   the promises.
//! - `order`: [`simulate_order`], in which nothing fails, and a reference judges who starts when.
//! - `notify`: [`simulate_notify`], in which each end of a job must be told of once.
//! - `pipelines`: [`simulate_pipelines`], whose tasks follow one another and fan out.
//! - `takeover`: [`simulate_takeover`], in which only the store is lost.
//! - `waits`: [`simulate_waits`], whose jobs wait for one another, take turns and are requeued.
//! - [`scenario`]: follows a script instead, and prints the decisions.

mod chaos;
mod engine;
mod failure;
mod notify;
mod order;
mod pipelines;
mod random;
mod rig;
mod scale;
pub mod scenario;
mod services;
mod store;
mod takeover;
mod tally;
mod team;
mod waits;
mod workload;

pub use chaos::simulate;
pub use failure::Failure;
pub use notify::simulate_notify;
pub use order::simulate_order;
pub use pipelines::simulate_pipelines;
pub use scale::Scale;
pub use services::simulate_services;
pub use takeover::simulate_takeover;
pub use tally::Tally;
pub use team::simulate_team;
pub use waits::simulate_waits;
