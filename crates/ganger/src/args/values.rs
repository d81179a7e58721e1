//! Parsers for the values of options.

use std::str::FromStr;

use ganger_spec::{BadValue, Milli, Name};

use crate::error::Result;

/// Parses `NAME=VALUE`.
pub fn pair<K, V>(text: &str) -> Result<(K, V), BadValue>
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
pub fn named_resource(text: &str) -> Result<(Name, Milli), BadValue> {
    match text.split_once('=') {
        Some((name @ ("cpu" | "memory" | "gpu"), _)) => {
            Err(BadValue(format!("`{name}` has an option of its own")))
        }
        _ => pair(text),
    }
}
