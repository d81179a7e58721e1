//! Replays a workload trace through the real scheduler, with no store, engine or clock.

mod figures;
mod replay;
mod trace;

pub use figures::Figures;
pub use replay::{Policy, Stalled, replay};
pub use trace::{Trace, TraceError, TracedJob};
