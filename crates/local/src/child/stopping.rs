//! Ending every process of an attempt: a signal, then SIGKILL until none is left.
//!
//! A keeper or runner is a subreaper with one attempt, so those are exactly its descendants.

use std::time::{Duration, Instant};

use ganger_engine::Stop;
use ganger_spec::StopScope;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::signal_sequence::SignalSequence;
use crate::{
    cgroup::Cgroups,
    process::{self, Process},
};

/// How long processes may outlast SIGKILL before they are reported.
pub const STUCK_AFTER: Duration = Duration::from_secs(10);
/// Killing by cgroup is slow, so it is kept for what a signal has not ended by then.
const CGROUP_KILL_AFTER: Duration = Duration::from_millis(100);
/// Nothing tells of the end of a process that is not our child, so it is looked for. The pause
/// grows between these, with the time waited.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// What `stop_scope: main` means for a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopRule {
    /// The programs that shells wait for, and then the rest [in sequence](SignalSequence).
    ThroughShells,
    /// The main process alone, as under a kubelet.
    MainProcess,
}

impl StopRule {
    pub fn new(is_from_manifest: bool) -> Self {
        if is_from_manifest { Self::MainProcess } else { Self::ThroughShells }
    }
}

/// A stop that is under way. The stop signal goes out as the scope and the rule say. When the grace
/// is over, every descendant gets SIGKILL, again and again until none is left.
pub struct Stopping {
    signal: Signal,
    scope: StopScope,
    rule: StopRule,
    sequence: SignalSequence,
    began: Instant,
    /// When SIGKILL is next sent.
    kill_at: Instant,
    first_killed: Option<Instant>,
    /// Names the processes that have outlasted SIGKILL for too long.
    pub stuck: Option<String>,
}

impl Stopping {
    /// Sends the first signals. `mains` are children that have not been reaped.
    pub fn begin(stop: Stop, rule: StopRule, mains: &[Pid], now: Instant) -> Self {
        let mut stopping = Self {
            signal: native_signal(stop.signal),
            scope: stop.scope,
            rule,
            sequence: SignalSequence::new(native_signal(stop.signal)),
            began: now,
            kill_at: now + stop.grace.into(),
            first_killed: None,
            stuck: None,
        };
        if stop.scope == StopScope::Tree {
            stopping.signal_leftovers();
        } else {
            for main in mains {
                stopping.signal_main(*main);
            }
        }
        stopping
    }

    /// Signals a child that has not been reaped, and the processes below it that the rule names.
    pub fn signal_main(&mut self, child: Pid) {
        let Some(main) = Process::find(child) else {
            // The child has become a user whom `/proc` hides from us.
            let _ = kill_process(child, self.signal);
            return;
        };
        match self.rule {
            StopRule::ThroughShells => self.sequence.begin_at(main),
            StopRule::MainProcess => self.sequence.signal_only(main),
        }
    }

    /// Signals the processes whose turn has come, and says whether any still has a turn or its
    /// grace.
    pub fn advance(&mut self) -> bool {
        self.sequence.advance(Instant::now());
        self.sequence.is_under_way()
    }

    /// Signals what the main processes have left behind. An orphan may serve a program that is
    /// saving its work, so it waits until none is. What a process starts in order to clean up is
    /// left to it for as long as it lives.
    pub fn signal_leftovers(&mut self) {
        if self.advance() && self.scope == StopScope::Main {
            return;
        }
        let found = process::descendants(|child| !self.sequence.has_seen(child.process));
        if self.scope == StopScope::Tree {
            for stat in &found {
                self.sequence.signal_only(stat.process);
            }
            return;
        }
        let own = Some(rustix::process::getpid());
        let orphans = found.iter().filter(|stat| stat.parent == own).map(|stat| stat.process);
        self.sequence.begin_at_orphans(&orphans.collect::<Vec<_>>());
    }

    /// When to look again for processes whose turn has come.
    pub fn next_look(&self, at_the_latest: Instant) -> Instant {
        if !self.sequence.is_under_way() {
            return at_the_latest;
        }
        let pause = (self.began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        at_the_latest.min(Instant::now() + pause)
    }

    /// Brings SIGKILL forward. It is never put off.
    pub fn hasten(&mut self, kill_at: Instant) {
        self.kill_at = self.kill_at.min(kill_at);
    }

    pub fn deadline(&self) -> Instant {
        self.next_look(self.kill_at)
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

pub fn native_signal(signal: ganger_spec::Signal) -> Signal {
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
