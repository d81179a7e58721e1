//! What an attempt is told about itself and its peers: variables, references and keys.
//!
//! An engine knows where replicas are, and says so through [`Network`]. The rest is the same
//! for all engines. Nothing here does IO.
//!
//! The parts, from the bottom up:
//!
//! - `names`: which variables are Ganger's own.
//! - `ssh`, `token`: the keys and the token that are derived from a job's secret.
//! - `inheritance`: what a job that is submitted from inside a task must not take over.
//! - `variables`, `defaults`: what a task is always told, and what its user may override.
//! - `identity`, `resolver`: the values of references such as `$(@host)`.
//! - `stopping`: who gets the stop signal.

mod defaults;
mod identity;
mod inheritance;
mod names;
mod resolver;
mod ssh;
mod stopping;
mod token;
mod variables;

pub use defaults::{defaults, set_default_threads};
pub use ganger_task::wire::{HOST_VARIABLE, INVITATION_VARIABLE};
pub use identity::Identity;
pub use inheritance::forget_task;
pub use names::{ITEMS_VARIABLE, TASK_VARIABLE, is_own_variable};
pub use resolver::{Network, Resolver};
pub use stopping::{LAUNCHERS, is_supervised, supervised};
pub use token::{TaskToken, team_key};
pub use variables::{service_port, variables};
