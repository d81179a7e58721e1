//! The commands, each with its options.

pub mod act;
pub mod admin;
pub mod apply;
mod backup;
pub mod check;
mod config;
mod console;
pub mod convert;
pub mod definition;
pub mod doctor;
mod enable;
mod engine_options;
pub mod ephemeral;
pub mod events;
pub mod exec;
pub mod fetch;
pub mod file;
pub mod generate;
pub mod install;
mod interrupt;
mod job_options;
mod junit;
pub mod logs;
pub mod ls;
mod machine;
pub mod node;
mod operator_options;
pub mod queue;
pub mod request;
pub mod run;
pub mod serve;
pub mod server;
pub mod simulate;
mod snapshot;
pub mod standing;
pub mod status;
mod store_options;
pub mod submit;
pub mod task;
pub mod tasks;
pub mod token;
pub mod usage;
pub mod wait;
pub mod webhook;
pub mod why;

use std::str::FromStr;

use ganger_spec::BadValue;

/// How many jobs one command follows at a time, since each takes a connection or two.
const MOST_FOLLOWED: usize = 64;

/// Parses `NAME=VALUE`.
fn pair<K, V>(text: &str) -> Result<(K, V), BadValue>
where
    K: FromStr<Err: ToString>,
    V: FromStr<Err: ToString>,
{
    fn half<T: FromStr<Err: ToString>>(text: &str) -> Result<T, BadValue> {
        text.parse().map_err(|error: T::Err| BadValue(error.to_string()))
    }
    let (name, value) = text.split_once('=').ok_or(BadValue("write it as NAME=VALUE".into()))?;
    Ok((half(name)?, half(value)?))
}

/// Parses `NAME=N` for a named resource.
fn named_resource(text: &str) -> Result<(ganger_spec::Name, ganger_spec::Milli), BadValue> {
    match text.split_once('=') {
        Some((name @ ("cpu" | "memory" | "gpu"), _)) => {
            Err(BadValue(format!("`{name}` has an option of its own")))
        }
        _ => pair(text),
    }
}
