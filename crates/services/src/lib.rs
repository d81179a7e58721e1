//! Services and stored jobs: the *parents*, which stay until they are removed and make jobs. Like
//! the core, this crate has no IO, clock or random source.
//!
//! A parent is *reconciled* whenever one of its jobs has changed or one of its deadlines has come.
//! It compares the jobs that it wants with those in the core, and submits and cancels jobs there.
//! The controller commits the parent's record in the same batch as the core's changes.
//!
//! The parts, from the bottom up:
//!
//! - `parent`: what all parents have in common: an identity, events and refusals.
//! - `reconciliation`: what a parent may do while it is reconciled or handles a request.
//! - `suspension`: suspending and resuming, for good or for a while.
//! - [`service`]: keeps a number of instances running, and deploys new revisions.
//! - [`template`]: a stored job, which runs when it is triggered or its schedule is due.

mod parent;
mod reconciliation;
pub mod service;
mod suspension;
pub mod template;

pub use parent::{Event, EventKind, Identity, Refusal};
pub use reconciliation::Reconciliation;
pub use suspension::Suspension;
