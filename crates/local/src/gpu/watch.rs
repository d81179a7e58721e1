//! Looking out for GPUs that are busy with processes from outside.

use std::{
    cell::LazyCell,
    collections::HashMap,
    convert::Infallible,
    io,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use super::{
    Device, Devices, Gpus,
    nvml::{Driver, Unanswered},
};
use crate::process::{self, Process};

/// A thread that asks the driver which GPUs are busy. Dropping this ends the thread.
pub struct GpuWatch {
    _alive: Option<mpsc::Sender<Infallible>>,
}

impl GpuWatch {
    /// Returns the watch, and the GPUs that are busy now. From then on a thread looks every
    /// `interval`, and calls `changed` when they differ. A process that descends from one of
    /// `keepers` makes no GPU busy. The thread calls `after_look` each time, whatever it saw.
    pub fn start(
        gpus: Gpus,
        interval: Duration,
        keepers: impl Fn() -> Vec<Process> + Send + 'static,
        changed: impl Fn(Vec<String>) + Send + 'static,
        after_look: impl Fn() + Send + 'static,
    ) -> io::Result<(Self, Vec<String>)> {
        let Gpus { devices: Devices(devices), driver: Some(driver) } = gpus else {
            return Ok((Self { _alive: None }, Vec::new()));
        };
        let mut troubles = Troubles::default();
        let mut look = move || busy(&driver, &devices, &keepers, &mut troubles);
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
                after_look();
            }
        })?;
        Ok((Self { _alive: Some(alive) }, first))
    }
}

fn busy(
    driver: &Driver,
    devices: &[Device],
    keepers: impl FnOnce() -> Vec<Process>,
    troubles: &mut Troubles,
) -> Vec<String> {
    let keepers = LazyCell::new(keepers);
    let is_ours = |pid| process::lineage(pid).any(|ancestor| keepers.contains(&ancestor));
    let mut busy = Vec::new();
    for Device { id, uuid } in devices {
        let Some(uuid) = uuid else { continue };
        let jobs = || driver.users(uuid).map(|users| users.jobs());
        let answer = jobs();
        troubles.note(id, answer.as_ref().err());
        // A process of ours that has just exited has no lineage either, so the driver is asked
        // again.
        let remains = |pid| jobs().ok().is_none_or(|pids| pids.contains(&pid));
        let is_busy = match answer {
            Ok(pids) => pids.into_iter().any(|pid| !is_ours(pid) && remains(pid)),
            // Passing the device over would leave its jobs waiting for ever.
            Err(Unanswered::Unsupported(_)) => false,
            Err(Unanswered::Fault(_)) => true,
        };
        if is_busy {
            busy.push(id.clone());
        }
    }
    busy
}

/// The devices that the driver did not answer for last time, so that each change is logged once.
#[derive(Default)]
struct Troubles(HashMap<String, Unanswered>);

impl Troubles {
    fn note(&mut self, id: &str, trouble: Option<&Unanswered>) {
        if self.0.get(id) == trouble {
            return;
        }
        match trouble {
            None => tracing::info!("the driver answers for the GPU {id} again"),
            Some(Unanswered::Unsupported(cause)) => tracing::warn!(
                "the driver cannot say who uses the GPU {id}, so it is handed out even if a \
                 process outside Ganger has it: {cause}"
            ),
            Some(Unanswered::Fault(cause)) => {
                tracing::warn!(
                    "the GPU {id} is passed over until the driver answers for it: {cause}"
                );
            }
        }
        match trouble {
            Some(trouble) => self.0.insert(id.into(), trouble.clone()),
            None => self.0.remove(id),
        };
    }
}
