//! Volcano's kinds.

mod flags;
mod flow;
mod frameworks;
mod job;
mod order;
mod plugins;
mod policies;
mod queue;

pub use flow::flow;
pub use job::job;
pub use queue::queues;

pub const API_VERSION: &str = "batch.volcano.sh/v1alpha1";
