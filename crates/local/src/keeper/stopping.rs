//! Ending every process of an attempt: a signal, then SIGKILL until none is left.
//!
//! A keeper or runner is a subreaper with one attempt, so those are exactly its descendants.

use std::time::{Duration, Instant};

use ganger_core::Stop;
use ganger_spec::{
    StopScope, TaskSpec,
    shell::{is_shell, program_name},
};
use ganger_wiring::{FILTERS, LAUNCHERS};
use rustc_hash::FxHashSet;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::{
    cgroup::Cgroups,
    process::{self, Process},
};

/// How long processes may outlast SIGKILL before they are reported.
pub const STUCK_AFTER: Duration = Duration::from_secs(10);
/// Killing by cgroup is slow, so it is kept for what a signal has not ended by then.
const CGROUP_KILL_AFTER: Duration = Duration::from_millis(100);
/// Nothing tells of the end of a process that is not our child, so it is looked for this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// What `stop_scope: main` means for a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopRule {
    /// Each shell from the main process down, and the first descendants that are no shell.
    ThroughShells,
    /// The main process alone, as under a kubelet.
    MainProcess,
}

impl StopRule {
    pub fn of(task: &TaskSpec) -> Self {
        if task.is_from_manifest() { Self::MainProcess } else { Self::ThroughShells }
    }
}

pub struct Stopping {
    signal: Signal,
    scope: StopScope,
    rule: StopRule,
    /// Those that have had their turn, whether they were signalled or spared.
    visited: FxHashSet<Process>,
    /// Those that were signalled, and have not been seen to end.
    signalled: Vec<Process>,
    /// The children of signalled programs. Each has its turn when its parent has gone.
    next: FxHashSet<Process>,
    /// These have their turn when their ranks have gone.
    launchers: Vec<Launcher>,
    /// When SIGKILL is next sent.
    kill_at: Instant,
    first_killed: Option<Instant>,
    /// What has outlasted SIGKILL for too long.
    pub stuck: Option<String>,
}

struct Launcher {
    process: Process,
    ranks: Vec<Process>,
}

impl Stopping {
    /// `mains` are children that have not been reaped.
    pub fn begin(stop: Stop, rule: StopRule, mains: &[Pid], now: Instant) -> Self {
        let mut stopping = Self {
            signal: native(stop.signal),
            scope: stop.scope,
            rule,
            visited: FxHashSet::default(),
            signalled: Vec::new(),
            next: FxHashSet::default(),
            launchers: Vec::new(),
            kill_at: now + stop.grace.into(),
            first_killed: None,
            stuck: None,
        };
        if stop.scope == StopScope::Tree {
            stopping.signal_leftovers();
        } else {
            mains.iter().for_each(|main| stopping.signal_main(*main));
        }
        stopping
    }

    /// Signals a child that has not been reaped, and those below it that the rule names.
    pub fn signal_main(&mut self, child: Pid) {
        let Some(main) = Process::find(child) else {
            // It has become a user whom `/proc` hides from us.
            let _ = kill_process(child, self.signal);
            return;
        };
        match self.rule {
            StopRule::ThroughShells => self.signal_through_shells(main),
            StopRule::MainProcess => self.signal_one(main),
        }
    }

    /// Whether any process that was signalled is still there, and so still has its grace.
    pub fn is_waiting(&mut self) -> bool {
        self.signalled.retain(|process| process.is_running());
        self.has_waiters()
    }

    fn has_waiters(&self) -> bool {
        !self.signalled.is_empty() || !self.launchers.is_empty()
    }

    /// Signals the launchers whose ranks have gone, and the children that programs have left.
    pub fn signal_next(&mut self) {
        let is_due = |launcher: &mut Launcher| !launcher.ranks.iter().any(|rank| rank.is_running());
        for launcher in self.launchers.extract_if(.., is_due).collect::<Vec<_>>() {
            self.send(launcher.process);
        }
        if self.next.is_empty() {
            return;
        }
        let own = Process::find(rustix::process::getpid());
        for orphan in own.map(Process::children).unwrap_or_default() {
            if self.next.contains(&orphan) {
                self.signal_through_shells(orphan);
            }
        }
    }

    /// For when the main processes have ended. Any other orphan may serve a program that is saving
    /// its work, so it waits until none is. What a process starts in order to clean up is left to
    /// it for as long as it lives.
    pub fn signal_leftovers(&mut self) {
        if self.scope == StopScope::Main && self.is_waiting() {
            return self.signal_next();
        }
        let own = Some(rustix::process::getpid());
        for stat in process::descendants(|child| !self.visited.contains(&child.process)) {
            match self.scope {
                StopScope::Tree => self.signal_one(stat.process),
                StopScope::Main if stat.parent == own => self.signal_through_shells(stat.process),
                StopScope::Main => {}
            }
        }
    }

    /// When to look again for processes whose turn has come.
    pub fn next_look(&self, at_the_latest: Instant) -> Instant {
        match self.has_waiters() {
            true => at_the_latest.min(Instant::now() + LOOK_INTERVAL),
            false => at_the_latest,
        }
    }

    fn signal_through_shells(&mut self, top: Process) {
        let mut chosen = Vec::new();
        let mut found = vec![top];
        while let Some(process) = found.pop() {
            if !self.visited.insert(process) {
                continue;
            }
            match Role::of(process) {
                Role::Shell => {
                    // Or it could start its next command after the look at its children.
                    process.signal(Signal::STOP);
                    found.extend(process.children());
                    chosen.push(process);
                }
                Role::Launcher => {
                    let ranks = process.children();
                    found.extend(&ranks);
                    self.launchers.push(Launcher { process, ranks });
                }
                Role::Filter => {}
                Role::Program => {
                    self.next.extend(process.children());
                    chosen.push(process);
                }
            }
        }
        // Children first, so that none is orphaned, or seen to fail, before it has the signal.
        for process in chosen.into_iter().rev() {
            self.send(process);
        }
    }

    fn signal_one(&mut self, process: Process) {
        if self.visited.insert(process) {
            self.send(process);
        }
    }

    fn send(&mut self, process: Process) {
        process.signal(self.signal);
        process.signal(Signal::CONT);
        self.signalled.push(process);
    }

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

/// What a process is to the rule for stopping.
enum Role {
    Shell,
    Launcher,
    Filter,
    Program,
}

impl Role {
    fn of(process: Process) -> Self {
        let words = process.command_line();
        let (program, line) = (words.first().map_or("", String::as_str), words.join(" ") + " ");
        if is_shell(program) {
            Self::Shell
        } else if LAUNCHERS.iter().any(|part| line.contains(part)) {
            Self::Launcher
        } else if FILTERS.contains(&program_name(program)) && process.reads_a_pipe() {
            Self::Filter
        } else {
            Self::Program
        }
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
