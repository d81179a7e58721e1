//! Starting a server on demand.
//!
//! Such a server outlives the command and serves every later one, so it takes nothing from the
//! command that happens to start it, except `$GANGER_LOG`. Under systemd it is a service, and
//! elsewhere a daemon.

mod daemon;
mod process;
mod protocol;
mod replace;
mod server;
mod service;
mod starter;

pub use self::{
    process::arguments_of,
    protocol::{COMMAND, Mode, STARTUP_TIMEOUT},
    replace::replace_if_lacking,
    server::{serve, tell_systemd_ready},
    starter::{OnDemand, check_starts_on_demand},
};
