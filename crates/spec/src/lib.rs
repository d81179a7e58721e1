//! The one job model. Every file format and the API are translated into it; it does no IO.

mod graph;
mod job;
pub mod limits;
mod name;
mod placement;
mod queue;
mod signal;
mod sweep;
mod task;
mod text;
mod units;
mod validate;

pub use graph::{Edge, Graph, TaskIx};
pub use job::{Env, JobSpec};
pub use name::{JobId, JobRef, Name};
pub use placement::{Gang, Placement, Restart, Strategy};
pub use queue::{Order, QueueSpec};
pub use signal::Signal;
pub use sweep::Item;
pub use task::{
    Command, Condition, ExitCodes, OnLost, Probe, Resources, Role, StopScope, TaskSpec,
};
pub use text::{BadValue, closest};
pub use units::{Bytes, Milli, Span};
pub use validate::{Path, Problem, validate};
