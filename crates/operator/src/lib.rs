//! Stands in for the Volcano and Kubeflow operators.
//!
//! Every unfinished object has a reconciler of its own, so that none delays another. A job's
//! reconciler claims the object, submits it to the [`Scheduler`], and writes its progress back as
//! the object's status. The operator stores nothing: the claim is on the object, and the job is
//! found again by a key made from the object's uid.
//!
//! The parts, from the bottom up:
//!
//! - `backoff` spaces out retries.
//! - `kind` lists the kinds of object, and `object` reads one of any kind.
//! - `scope` says which objects are Ganger's to run. `install` prints rights and definitions.
//! - `minimums` keeps a Volcano Job's default `minAvailable` through resizes.
//! - `progress` is how a job stands, and `scheduler` what the operator needs of the server.
//! - `status` writes that progress in each kind's own form.
//! - `edit` tells how an object has changed, and `prepare` translates it into a job.
//! - `takeover` knows which objects have pods from a store that was lost.
//! - `context` is what all reconcilers share.
//! - `reconcile` has a reconciler for each sort of object.
//! - `watch` follows each kind, and starts and ends the reconcilers.

mod backoff;
mod context;
mod edit;
pub mod install;
mod kind;
mod minimums;
mod object;
mod prepare;
mod progress;
mod reconcile;
mod scheduler;
mod scope;
mod status;
mod takeover;
mod watch;

pub use context::Setup;
pub use progress::{Progress, Restarts, Tally};
pub use scheduler::{Answer, LiveJob, Order, Scheduler, Subscription};
pub use scope::Options;
pub use watch::run;
