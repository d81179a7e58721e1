//! What happens before anything is measured.

use std::{
    env,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::command::Run;

pub fn build_ganger() -> Result<PathBuf> {
    let cargo = env::var_os("CARGO").context("run this through cargo, or give --ganger PATH")?;
    let messages = Command::new(cargo)
        .args(["build", "--release", "--package", "ganger"])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .text()?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let binary = messages.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary.context("cargo built no program")
}

/// Starts this program again in a network namespace that has only loopback, so that no peer's
/// server can be reached from outside. Returns if the machine does not allow that.
pub fn restart_without_network(built: Option<&Path>) -> Result<()> {
    // An ordinary user needs a user namespace too, and its powers to make further namespaces.
    let ways: [&[&str]; 2] = [&[], &["--map-current-user", "--keep-caps"]];
    let works = |way: &&[&str]| with_only_loopback(way).arg("true").text().is_ok();
    let Some(way) = ways.into_iter().find(works) else { return Ok(()) };
    let mut command = with_only_loopback(way);
    command.arg(env::current_exe()?).arg("--isolated");
    if let Some(binary) = built {
        command.arg("--ganger").arg(binary);
    }
    Err(command.args(env::args_os().skip(1)).exec()).context("cannot run unshare")
}

/// A command that runs its next argument in a network namespace with only loopback.
fn with_only_loopback(way: &[&str]) -> Command {
    // Slurm resolves no name while 127.0.0.1 is the only address: glibc takes that for no IPv4.
    let script = r#"ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@""#;
    let mut command = Command::new("unshare");
    command.arg("--net").args(way).args(["sh", "-c", script, "sh"]);
    command
}
