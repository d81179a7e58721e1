//! What users ask of the [`Controller`](crate::Controller).
//!
//! A request is checked in full before it changes anything, so one that is refused leaves no trace.
//! Its changes are only in memory, and must not be acknowledged until the next commit has
//! succeeded.

mod apply;
mod definitions;
mod jobs;
mod lookup;
mod nodes;
mod parents;
mod queues;
mod restrictions;
mod snapshots;
mod tokens;
mod update;
mod webhooks;

pub use self::{
    apply::{Admitted, ParentDefinition},
    jobs::Accepted,
    parents::ParentCommand,
};
