//! What an attempt is told about itself and its peers: variables, references and keys.
//!
//! An engine knows where replicas are, and says so through [`Network`]. The rest is the same
//! for all engines. Nothing here does IO.

mod identity;
mod pass;
mod resolver;
mod ssh;

pub use ganger_task::wire::{HOST_VARIABLE, INVITATION_VARIABLE};
pub use identity::{Identity, TASK_VARIABLE, is_port_variable, service_port, variables};
pub use pass::{Pass, team_key};
pub use resolver::{Network, Resolver};
