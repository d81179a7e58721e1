//! Replays a workload trace through the real scheduler, with no store, engine or clock.
//!
//! The parts, from the bottom up: `trace` reads a trace, `figures` says how well a schedule served
//! its jobs, and `replay` drives the core.

mod figures;
mod replay;
mod trace;

pub use figures::Figures;
pub use replay::{Policy, Stalled, replay};
pub use trace::{Trace, TraceError, TracedJob};
