//! The peers that have no server. Each exits with a failure if any of its tasks did.

use std::{
    fs::File,
    io::{Seek, Write},
    path::Path,
    time::Duration,
};

use anyhow::Result;

use crate::{
    CONCURRENCY, TASK,
    command::{Run, bare, timed},
};

pub fn xargs(replicas: u32) -> Result<Duration> {
    let input = lines(replicas)?;
    timed(|| bare("xargs").args(["-P", CONCURRENCY, "-I{}", TASK]).stdin(input).quietly())
}

pub fn parallel(replicas: u32, scratch: &Path) -> Result<Duration> {
    let mut command = bare("parallel");
    command.args(["-j", CONCURRENCY, "-N0", TASK]).env("HOME", scratch).stdin(lines(replicas)?);
    timed(|| command.quietly())
}

/// The reason to skip GNU parallel. Moreutils has another program of the same name.
pub fn no_parallel() -> Option<String> {
    let version = bare("parallel").arg("--version").text().unwrap_or_default();
    (!version.starts_with("GNU parallel")).then(|| "it is not installed".into())
}

fn lines(count: u32) -> Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&b"x\n".repeat(count as usize))?;
    file.rewind()?;
    Ok(file)
}
