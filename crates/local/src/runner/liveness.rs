//! Trying a liveness probe for as long as its process runs.

use std::time::Instant;

use ganger_engine::Exit;
use ganger_spec::{Liveness, Probe};
use rustix::process::Pid;

use crate::child::{Check, ExecEnv, Prober};

pub struct LivenessProbe<'a> {
    rule: &'a Liveness,
    check: Check,
    exec_env: ExecEnv,
    /// Makes one try at a time.
    pub prober: Prober,
    /// In a row.
    failures: u32,
}

impl<'a> LivenessProbe<'a> {
    pub fn new(rule: &'a Liveness, (check, exec_env): (Check, ExecEnv)) -> Self {
        Self { rule, check, exec_env, prober: Prober::off(), failures: 0 }
    }

    /// The next try comes a whole pause from now.
    pub fn schedule(&mut self, now: Instant) {
        self.prober = Prober::once(now + self.rule.every.into(), self.rule.timeout.into());
    }

    pub fn poll(&mut self, now: Instant) {
        self.prober.poll(&self.check, now, |program| self.exec_env.spawn_quietly(program));
        self.count(now);
    }

    pub fn reaped(&mut self, child: Pid, passed: bool, now: Instant) {
        self.prober.reaped(child, passed, now);
        self.count(now);
    }

    /// How the attempt ends, once too many tries have failed.
    pub fn failure(&self) -> Option<Exit> {
        let cause = || {
            let probe = match self.rule.probe {
                Probe::Tcp(_) => "tcp",
                Probe::Http(_) => "http",
                Probe::Run(_) => "run",
            };
            match self.failures {
                1 => format!("the `{probe}` probe did not pass"),
                count => format!("the `{probe}` probe did not pass {count} times in a row"),
            }
        };
        self.has_stopped().then(|| Exit::Unhealthy(cause()))
    }

    fn has_stopped(&self) -> bool {
        self.failures >= self.rule.failures
    }

    fn count(&mut self, now: Instant) {
        let Some(passed) = self.prober.take_result() else { return };
        self.failures = if passed { 0 } else { self.failures + 1 };
        if !self.has_stopped() {
            self.schedule(now);
        }
    }
}
