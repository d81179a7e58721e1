//! What an attempt's containers take of memory, and whether the kernel has killed in them.
//!
//! A container's cgroup goes with it, so a thread reads it for as long as it runs.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use ganger_spec::Bytes;
use rustix::process::Pid;

use crate::{
    cgroup::MemoryCgroup,
    process::{Footprint, Process},
};

const CGROUP_PAUSE: Duration = Duration::from_millis(100);
/// Asking each process costs far more.
const FOOTPRINT_PAUSE: Duration = Duration::from_secs(1);

/// Follows the memory of all of an attempt's containers together. Clones share their readings.
#[derive(Clone, Default)]
pub struct MemoryMeter(Arc<Mutex<Readings>>);

#[derive(Default)]
struct Readings {
    /// The last reading of each container, by its first process.
    latest: HashMap<Process, Bytes>,
    peak: Bytes,
    has_killed: bool,
}

impl MemoryMeter {
    pub fn peak(&self) -> Bytes {
        self.readings().peak
    }

    pub fn has_killed(&self) -> bool {
        self.readings().has_killed
    }

    /// Notes a kill for memory in a container that had this limit, which it must then have reached.
    pub(super) fn note_kill(&self, limit: Option<Bytes>) {
        let mut readings = self.readings();
        readings.has_killed = true;
        readings.peak = readings.peak.max(limit.unwrap_or_default());
    }

    /// Starts a thread that reads the container whose first process is `pid`. Without a thread, the
    /// figures are only lower.
    pub(super) fn follow(&self, id: &str, pid: u32, limit: Option<Bytes>) {
        let Some(first) = Pid::from_raw(pid.cast_signed()).and_then(Process::find) else { return };
        let meter = self.clone();
        let cgroup = MemoryCgroup::of_container(pid, id);
        let _ = thread::Builder::new().name("meter".into()).spawn(move || match cgroup {
            Some(cgroup) => meter.follow_cgroup(first, &cgroup, limit),
            None => meter.follow_processes(first),
        });
    }

    fn follow_cgroup(&self, first: Process, cgroup: &MemoryCgroup, limit: Option<Bytes>) {
        let Ok(mut kills) = cgroup.kills() else { return };
        while first.is_running() {
            self.note(first, cgroup.in_use());
            // The runtime's own notice can come too late, if the container ends at once.
            if kills.is_any_within(CGROUP_PAUSE) {
                self.note_kill(limit);
            }
        }
    }

    /// A rootless container has no cgroup where none is delegated to its user.
    fn follow_processes(&self, first: Process) {
        while first.is_running() {
            self.note(first, Footprint::of_tree(first.pid().as_raw_pid()).proportional());
            thread::sleep(FOOTPRINT_PAUSE);
        }
    }

    fn note(&self, first: Process, used: Bytes) {
        let mut readings = self.readings();
        readings.latest.retain(|other, _| other.is_running());
        readings.latest.insert(first, used);
        let together = Bytes(readings.latest.values().map(|used| used.0).sum());
        readings.peak = readings.peak.max(together);
    }

    fn readings(&self) -> MutexGuard<'_, Readings> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
