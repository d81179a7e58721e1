//! Stands in for the Volcano and Kubeflow operators.
//!
//! `watch` follows each kind, and gives every unfinished object in `scope` a `duty` of its own, so
//! that none delays another. A job's duty claims the object, submits what `prepare` makes of it to
//! the [`Scheduler`], and writes its progress back as the kind's `status`. The operator stores
//! nothing: the claim is on the object, and the job is found again by a key made from its uid.

mod changes;
mod context;
mod duty;
mod edit;
pub mod install;
mod kind;
mod object;
mod pauses;
mod prepare;
mod progress;
mod scheduler;
mod scope;
mod status;
mod watch;

pub use context::Setup;
pub use progress::{Progress, Tally};
pub use scheduler::{Answer, LiveJob, Order, Scheduler, Subscription};
pub use scope::Options;
pub use watch::run;
