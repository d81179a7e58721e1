//! Joins the core to a store. This crate has no thread, clock or socket, so the server and the
//! simulator run the same commits, the same recovery and the same expiry.
//!
//! The parts, from the bottom up:
//!
//! - `keys`: where each record is stored.
//! - [`schema`]: the stored types, their encoding, and how older records are read.
//! - `storage`: reading and writing records, indexes and shared environments; migrating a store.
//! - `error`: the refusals that several requests share.
//! - [`view`]: the state of jobs, nodes, queues and parents as the API's types.
//! - `queries`: questions that the store alone answers, on any thread.
//! - `gc`: deleting expired jobs and unused snapshots.
//! - `webhooks`: each webhook's queue of notifications.
//! - `parents`: the services and stored jobs in memory, and their records.
//! - `controller`: the [`Controller`], with its step, its commit and its recovery.
//! - `requests`: what users ask of the controller, a file for each subject.
//! - `repair`: making a consistent store out of salvaged records.

mod controller;
mod error;
mod gc;
mod keys;
mod parents;
mod queries;
mod repair;
mod requests;
pub mod schema;
mod storage;
#[cfg(test)]
mod tests;
pub mod view;
mod webhooks;

pub use controller::{Committed, Controller};
pub use error::unavailable;
pub use queries::{
    Admission, AsWritten, ResourceChange, attempts, definitions, find_part, find_subset, history,
    job_list, parent_events, plan_rerun, replicas, take_in_updates, usage,
};
pub use repair::{Repaired, repair};
pub use requests::{Accepted, Admitted, ParentCommand, ParentDefinition};
pub use schema::{InstallationId, Succession, TokenRecord};
pub use storage::load;
pub use view::resources;
pub use webhooks::Delivery;
