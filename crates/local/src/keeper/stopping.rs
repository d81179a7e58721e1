//! Ending every process of an attempt: a signal, then SIGKILL until none is left.
//!
//! A keeper or runner is a subreaper with one attempt, so those are exactly its descendants.

use std::time::{Duration, Instant};

use ganger_core::Stop;
use ganger_spec::StopScope;
use rustc_hash::FxHashSet;
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    cgroup::Cgroups,
    process::{self, Process},
};

/// How long processes may outlast SIGKILL before they are reported.
pub const STUCK_AFTER: Duration = Duration::from_secs(10);
/// Killing by cgroup is slow, so it is kept for what a signal has not ended by then.
const CGROUP_KILL_AFTER: Duration = Duration::from_millis(100);

pub struct Stopping {
    signal: Signal,
    warned: FxHashSet<Process>,
    /// When SIGKILL is next sent.
    kill_at: Instant,
    first_killed: Option<Instant>,
    /// What has outlasted SIGKILL for too long.
    pub stuck: Option<String>,
}

impl Stopping {
    /// `mains` are children that have not been reaped.
    pub fn begin(stop: Stop, mains: &[Pid], now: Instant) -> Self {
        let mut stopping = Self {
            signal: native(stop.signal),
            warned: FxHashSet::default(),
            kill_at: now + stop.grace.into(),
            first_killed: None,
            stuck: None,
        };
        if stop.scope == StopScope::Tree {
            stopping.warn_orphans();
        } else {
            mains.iter().for_each(|main| stopping.warn(*main));
        }
        stopping
    }

    /// Signals a child that has not been reaped.
    pub fn warn(&self, child: Pid) {
        let _ = kill_process(child, self.signal);
        let _ = kill_process(child, Signal::CONT);
    }

    pub fn hasten(&mut self, kill_at: Instant) {
        self.kill_at = self.kill_at.min(kill_at);
    }

    pub fn deadline(&self) -> Instant {
        self.kill_at
    }

    /// Signals each child that has not had the signal yet, and its descendants. What a process
    /// starts in order to clean up is left to it for as long as it lives.
    pub fn warn_orphans(&mut self) {
        for stat in process::descendants(|child| !self.warned.contains(&child.process)) {
            if self.warned.insert(stat.process) {
                stat.process.signal(self.signal);
                stat.process.signal(Signal::CONT);
            }
        }
    }

    pub fn kill_if_due(&mut self, mains: &[Pid], cgroups: &Cgroups, now: Instant) {
        if now < self.kill_at {
            return;
        }
        let found = process::descendants(|_| true);
        process::kill_descendants(&found);
        for main in mains {
            let _ = kill_process(*main, Signal::KILL);
        }
        let waited = now - *self.first_killed.get_or_insert(now);
        if waited >= STUCK_AFTER {
            self.stuck.get_or_insert_with(|| process::describe(&found));
        } else if waited >= CGROUP_KILL_AFTER {
            cgroups.kill_others();
        }
        self.kill_at = now + waited.clamp(Duration::from_millis(10), Duration::from_secs(1));
    }
}

pub fn native(signal: ganger_spec::Signal) -> Signal {
    match signal.short_name() {
        "INT" => Signal::INT,
        "HUP" => Signal::HUP,
        "QUIT" => Signal::QUIT,
        "USR1" => Signal::USR1,
        "USR2" => Signal::USR2,
        "KILL" => Signal::KILL,
        _ => Signal::TERM,
    }
}
