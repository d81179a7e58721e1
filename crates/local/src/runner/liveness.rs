//! Trying a liveness probe for as long as its process runs.

use std::time::Instant;

use ganger_engine::Exit;
use ganger_spec::{Liveness, Probe};
use rustix::process::Pid;

use crate::child::{ProbeCommand, Prober};

/// Tries a task's `live` probe at its interval, and counts the failures. It tries nothing until it
/// is first scheduled.
pub struct LivenessProbe<'a> {
    rule: &'a Liveness,
    command: ProbeCommand,
    /// Makes one try at a time.
    pub prober: Prober,
    /// How many tries in a row have failed.
    failures: u32,
}

impl<'a> LivenessProbe<'a> {
    pub fn new(rule: &'a Liveness, command: ProbeCommand) -> Self {
        Self { rule, command, prober: Prober::off(), failures: 0 }
    }

    /// Schedules the next try for a whole interval from now.
    pub fn schedule(&mut self, now: Instant) {
        self.prober = Prober::once(now + self.rule.every.into(), self.rule.timeout.into());
    }

    pub fn poll(&mut self, now: Instant) {
        let ProbeCommand { check, exec_env } = &self.command;
        self.prober.poll(check, now, |program| exec_env.spawn_quietly(program));
        self.count(now);
    }

    pub fn reaped(&mut self, child: Pid, passed: bool, now: Instant) {
        self.prober.reaped(child, passed, now);
        self.count(now);
    }

    /// How the attempt ends, once too many tries have failed.
    pub fn failure(&self) -> Option<Exit> {
        if !self.has_failed() {
            return None;
        }
        let probe = match self.rule.probe {
            Probe::Tcp(_) => "tcp",
            Probe::Http(_) => "http",
            Probe::Run(_) => "run",
        };
        Some(Exit::Unhealthy(match self.failures {
            1 => format!("the `{probe}` probe did not pass"),
            count => format!("the `{probe}` probe did not pass {count} times in a row"),
        }))
    }

    fn has_failed(&self) -> bool {
        self.failures >= self.rule.failures
    }

    fn count(&mut self, now: Instant) {
        let Some(passed) = self.prober.take_result() else { return };
        self.failures = if passed { 0 } else { self.failures + 1 };
        if !self.has_failed() {
            self.schedule(now);
        }
    }
}
