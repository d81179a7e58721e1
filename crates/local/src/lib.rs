//! Runs attempts as supervised processes on this machine.
//!
//! ```text
//! server (engine) ── supervisor ─┬─ keeper ── the processes of one attempt
//!                                └─ keeper ── ...
//! ```
//!
//! The engine talks straight to each keeper, and the keepers outlive it. An attempt that is more
//! than one plain process has a runner between its keeper and its processes.

mod cgroup;
mod checkpoint;
mod container;
mod disk;
mod engine;
mod folder;
mod footprint;
#[cfg(test)]
mod frozen;
mod gpu;
mod interface;
mod journal;
mod keeper;
mod launch;
mod node;
mod pod;
mod process;
mod protocol;
mod session;
mod start_error;
mod supervisor;
mod survey;
mod sys;

pub use cgroup::leave_attempt;
pub use checkpoint::checkpoints;
pub use container::find_runtime;
pub use interface::LocalEngine;
pub use launch::{forget_attempt, is_attempt_variable};
pub use node::Capacity;
pub use pod::{delete_state_folder, rewritten_paths};
pub use process::DETACHED_MARK;
pub use survey::{Survey, survey};

/// The engine runs the program's own image for its helpers, so call this first thing in `main`.
/// It returns unless this process is one of them.
pub fn become_helper_if_asked() {
    match std::env::args_os().nth(1).as_deref().and_then(|first| first.to_str()) {
        Some(supervisor::ARG) => supervisor::main(),
        Some(pod::RUNNER_ARG) => pod::runner_main(),
        Some(pod::CLEANER_ARG) => pod::cleaner_main(),
        Some(pod::DELETER_ARG) => pod::deleter_main(),
        Some(container::CHORE_ARG) => container::chore_main(),
        Some(container::PROBE_ARG) => container::probe_main(),
        Some(session::ARG) => session::main(),
        _ => {}
    }
}
