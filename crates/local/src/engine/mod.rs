//! The server's side of supervision: one thread that gives starts to keepers, and reports what they say.

mod dead_keeper;
mod launch;
mod link;
mod machine;
mod mailbox;
mod pool;
mod restore;
mod running;
mod table;
mod watchdog;
mod worker;

pub use self::running::RunningLocalEngine;
