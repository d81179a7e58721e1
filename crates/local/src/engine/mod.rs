//! The server's side of supervision: one thread that gives starts to keepers, and reports what they
//! say.
//!
//! `running` is the server's handle on that thread, and `worker` is its loop. The worker drives the
//! `pool` of keepers, which keeps attempts in the `table` and does its IO through `machine`.

mod dead_keeper;
mod launch;
mod link;
mod log_path;
mod machine;
mod mailbox;
mod pool;
mod restore;
mod running;
mod table;
mod watchdog;
mod worker;

pub use self::{log_path::check_log_paths, running::RunningLocalEngine};
