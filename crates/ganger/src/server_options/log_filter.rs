//! The one thing that a server takes from the environment of the command that starts it.

use std::{env, ffi::OsString};

/// Holds a filter for the server's log, such as `debug`. The server reads it.
pub const LOG_VARIABLE: &str = "GANGER_LOG";

/// This command's filter, if it has one.
pub fn log_filter() -> Option<OsString> {
    env::var_os(LOG_VARIABLE).filter(|filter| !filter.is_empty())
}
