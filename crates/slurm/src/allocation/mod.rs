//! A job while it runs.
//!
//! The job's one task is the *supervisor*. It runs the script, if there is one, and shares the job's
//! CPUs and GPUs out among steps. Commands reach it through a socket in the job's [`Spool`], so
//! steps need no server. Ganger's keeper limits, measures and stops all of it as one task.

mod environment;
mod ledger;
mod mirror;
mod protocol;
mod script;
mod spool;
mod steps;
mod supervisor;
mod time_limit;

pub use self::{
    environment::add_links,
    protocol::{Allocation, Call, Connection, Demand, Grant, Place, Reply, Target},
    script::{is_about_resources, open_output},
    spool::{Spool, StepRecord},
    supervisor::supervise,
};
