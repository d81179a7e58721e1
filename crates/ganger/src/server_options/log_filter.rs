//! The one thing that a server takes from the environment of the command that starts it.

use std::{env, ffi::OsString};

pub use ganger_server::LOG_VARIABLE;

/// This command's filter, if it has one.
pub fn log_filter() -> Option<OsString> {
    env::var_os(LOG_VARIABLE).filter(|filter| !filter.is_empty())
}
