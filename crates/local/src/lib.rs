//! Runs attempts as supervised processes on this machine.
//!
//! ```text
//! server (engine) ── supervisor ─┬─ keeper ── the processes of one attempt
//!                                └─ keeper ── ...
//! ```
//!
//! The engine talks straight to each keeper, and the keepers outlive it.

mod cgroup;
mod checkpoint;
mod clock;
mod engine;
mod folder;
mod gpu;
mod journal;
mod keeper;
mod launch;
pub mod log;
mod node;
mod process;
mod protocol;
mod supervisor;
mod sys;

pub use checkpoint::checkpoints;
pub use clock::Clock;
pub use engine::{Config, Engine};
pub use launch::is_attempt_variable;
pub use node::Capacity;
pub use supervisor::{SUPERVISOR_ARG, supervisor_main};
