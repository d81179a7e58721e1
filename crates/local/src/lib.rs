//! Runs attempts as supervised processes on this machine.
//!
//! ```text
//! server (engine) ── supervisor ─┬─ keeper ── the processes of a plain attempt
//!                                └─ keeper ── runner ── the processes or containers of a pod
//! ```
//!
//! The engine talks straight to each *keeper*, the process that supervises an allocation's
//! attempts, and the keepers outlive it. An attempt that is more than one plain process is a *pod*,
//! and has a *runner* between its keeper and its processes.
//!
//! The parts, from the bottom up. Each imports only from those listed before it.
//!
//! | Part | Job |
//! |---|---|
//! | `sys` | System calls without a safe wrapper. All unsafe code is here |
//! | `keeper_id`, `task_log` | A keeper's name, and Ganger's own lines in an attempt's log |
//! | `state` | The layout of a state folder, checkpoint folders and working folders |
//! | `variables` | The variables that the engine sets, and those that a task inherits |
//! | `process` | Finding, measuring and signalling processes through `/proc` |
//! | `cgroup`, `gpu`, `disk` | The machine's control groups, devices and disk space |
//! | `node`, `survey` | What the machine offers to a server |
//! | `child` | Starting, probing and stopping child processes |
//! | `session` | Connecting a client to a process in an attempt |
//! | `container` | Podman and Docker, through their command lines |
//! | `protocol` | The messages between Ganger's processes, and the keepers' journals |
//! | `meter` | What running attempts really use, and whether they leave their GPUs idle |
//! | `pod` | The description of a pod, and the ports and network that a job's pods share |
//! | `cleanup` | Removing the containers and folders that attempts and jobs leave |
//! | `runner` | The process that takes one pod through its init steps and main processes |
//! | `keeper` | The process that runs an allocation's attempts, and guards memory and disks |
//! | `supervisor` | The process that forks keepers, and kills what a dead one leaves |
//! | `engine` | The thread in the server that hands out starts and adopts keepers |
//! | `interface` | [`LocalEngine`], which implements [`ganger_engine::Engine`] |

mod cgroup;
mod child;
mod cleanup;
mod container;
mod disk;
mod engine;
#[cfg(test)]
mod frozen;
mod gpu;
mod interface;
mod keeper;
mod keeper_id;
mod meter;
mod node;
mod pod;
mod process;
mod protocol;
mod runner;
mod session;
mod state;
mod supervisor;
mod survey;
mod sys;
mod task_log;
mod variables;

pub use cgroup::leave_attempt;
pub use cleanup::delete_state_folder;
pub use container::find_runtime;
pub use interface::LocalEngine;
pub use node::Capacity;
pub use pod::rewritten_paths;
pub use process::DETACHED_MARK;
pub use state::checkpoints;
pub use survey::{Survey, survey};
pub use variables::{forget_attempt, is_attempt_variable};

/// The engine runs the program's own image for its subprocesses, so call this first thing in
/// `main`. It returns unless this process is one of them.
pub fn run_subprocess_if_asked() {
    match std::env::args_os().nth(1).as_deref().and_then(|first| first.to_str()) {
        Some(supervisor::SUPERVISOR_ARG) => supervisor::supervisor_main(),
        Some(protocol::RUNNER_ARG) => runner::runner_main(),
        Some(cleanup::CLEANER_ARG) => cleanup::cleaner_main(),
        Some(cleanup::DELETER_ARG) => cleanup::deleter_main(),
        Some(container::ROOT_ACTION_ARG) => container::root_action_main(),
        Some(container::PROBE_ARG) => container::probe_main(),
        Some(session::RELAY_ARG) => session::relay_main(),
        _ => {}
    }
}
