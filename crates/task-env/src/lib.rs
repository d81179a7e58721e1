//! What an attempt is told about itself and its peers: variables, references and keys.
//!
//! An engine knows where replicas are, and says so through [`Network`]. The rest is the same
//! for all engines. Nothing here does IO.

mod defaults;
mod identity;
mod inheritance;
mod pass;
mod resolver;
mod ssh;
mod stopping;

pub use defaults::defaults;
pub use ganger_task::wire::{HOST_VARIABLE, INVITATION_VARIABLE};
pub use identity::{Identity, TASK_VARIABLE, service_port, variables};
pub use inheritance::{forget_task, is_own_variable};
pub use pass::{TaskToken, team_key};
pub use resolver::{Network, Resolver};
pub use stopping::{LAUNCHERS, supervised};
