//! Looking out for GPUs that are busy with processes from outside.

use std::{
    cell::LazyCell,
    convert::Infallible,
    io,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use super::{Gpus, nvml::Driver};
use crate::process::{self, Process};

/// Dropping it ends the watch.
pub struct Watch {
    _alive: Option<mpsc::Sender<Infallible>>,
}

impl Watch {
    /// Also returns the GPUs that are busy now. From then on a thread looks every `interval`,
    /// and calls `changed` when they differ. What descends from one of `keepers` is ours.
    pub fn start(
        gpus: Gpus,
        interval: Duration,
        keepers: impl Fn() -> Vec<Process> + Send + 'static,
        changed: impl Fn(Vec<String>) + Send + 'static,
    ) -> io::Result<(Self, Vec<String>)> {
        let Gpus { ids, driver: Some(driver) } = gpus else {
            return Ok((Self { _alive: None }, Vec::new()));
        };
        let look = move || busy(&driver, &ids, &keepers);
        let first = look();
        let mut known = first.clone();
        let (alive, dropped) = mpsc::channel();
        thread::Builder::new().name("gpu-watch".into()).spawn(move || {
            while dropped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let seen = look();
                if seen != known {
                    known.clone_from(&seen);
                    changed(seen);
                }
            }
        })?;
        Ok((Self { _alive: Some(alive) }, first))
    }
}

fn busy(driver: &Driver, ids: &[String], keepers: impl FnOnce() -> Vec<Process>) -> Vec<String> {
    let keepers = LazyCell::new(keepers);
    let is_ours = |pid| process::lineage(pid).any(|ancestor| keepers.contains(&ancestor));
    let is_busy = |id: &&String| {
        let Some(users) = driver.users(id) else { return true };
        // One of ours that has just exited has no lineage either, so the driver is asked again.
        let remains = |pid| driver.users(id).is_none_or(|users| users.contains(&pid));
        users.into_iter().any(|pid| !is_ours(pid) && remains(pid))
    };
    ids.iter().filter(is_busy).cloned().collect()
}
