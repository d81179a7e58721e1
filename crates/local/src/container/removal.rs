//! Finding an attempt's containers by their label, and removing them.

use std::{
    io,
    time::{Duration, Instant},
};

use super::runtime::Runtime;
use crate::keeper_id::KeeperId;

/// The name of the label whose value is a keeper's id.
pub const LABEL: &str = "ganger.keeper";

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(5);
const REMOVAL_PAUSE: Duration = Duration::from_millis(200);
/// On a slow machine, one round can use up all of the timeout.
const MIN_REMOVAL_ROUNDS: u32 = 4;

/// The label that proves a container to be of this keeper's attempt.
pub fn label(keeper: KeeperId) -> String {
    format!("{LABEL}={keeper}")
}

/// Removes the keeper's containers. It succeeds only when the runtime lists none.
pub fn remove_all(runtime: &Runtime, keeper: KeeperId) -> io::Result<()> {
    let filter = format!("--filter=label={}", label(keeper));
    let is_clear_after_round = || {
        let listed = runtime.call(&["ps", "--all", "--quiet", &filter])?;
        if listed.is_empty() { Ok(true) } else { remove(runtime, listed.lines()).map(|()| false) }
    };
    // A sandbox cannot go in the same round as those that it holds. And a runtime may fail for a
    // moment, while it catches up with containers whose monitors were killed.
    let deadline = Instant::now() + REMOVAL_TIMEOUT;
    let mut rounds = 0;
    loop {
        let outcome = is_clear_after_round();
        rounds += 1;
        let is_given_up = rounds >= MIN_REMOVAL_ROUNDS && deadline <= Instant::now();
        match outcome {
            Ok(true) => return Ok(()),
            _ if is_given_up => {
                return outcome.and(Err(io::Error::other("a container is still there")));
            }
            Ok(false) => {}
            Err(_) => std::thread::sleep(REMOVAL_PAUSE),
        }
    }
}

/// Removes containers, even ones that run, with their anonymous volumes.
pub fn remove<'a>(runtime: &Runtime, ids: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
    let mut words = vec!["rm", "--force", "--volumes"];
    if runtime.is_podman() {
        words.push("--time=0");
    }
    words.extend(ids);
    runtime.call(&words).map(drop)
}
