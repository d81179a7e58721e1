//! The server's own log, on standard error.
//!
//! Steps, requests, elections and calls to hooks have spans at the debug level. No span or message
//! may hold a token, a header, a body, a query string, a hook's path or an environment.

mod filter;
mod format;

use std::{env, io};

use tracing_subscriber::prelude::*;

use self::format::{Fields, LineFormat};

/// Holds a filter such as `debug` or `info,kube=debug`.
pub const LOG_VARIABLE: &str = "GANGER_LOG";

/// Sends Ganger's messages, and those of its dependencies, to standard error. Only the first call
/// counts.
pub fn start_logging(as_json: bool) {
    let requested = env::var_os(LOG_VARIABLE).unwrap_or_default();
    let (filter, mistake) = match filter::parse(&requested.to_string_lossy()) {
        Ok(filter) => (filter, None),
        Err(mistake) => (filter::default(), Some(mistake)),
    };
    let lines = tracing_subscriber::fmt::layer()
        // Reporting a failed write would panic, when the log is on the disk that is full.
        .log_internal_errors(false)
        .fmt_fields(Fields)
        .event_format(if as_json { LineFormat::Json } else { LineFormat::Text })
        .with_writer(io::stderr);
    let is_first = tracing_subscriber::registry().with(filter).with(lines).try_init().is_ok();
    if is_first && let Some(mistake) = mistake {
        tracing::warn!("${LOG_VARIABLE} is ignored: {mistake}");
    }
}
