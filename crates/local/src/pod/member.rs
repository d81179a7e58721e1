//! One process of an attempt, as its runner follows it.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd},
    process::ExitStatus,
    time::Instant,
};

use ganger_core::Exit;
use ganger_spec::Env;
use rustix::process::Pid;

use super::revival::Revival;
use crate::{
    container::Container,
    keeper::{Setting, Wiring, probe::Prober},
    launch::Check,
    sys,
};

pub struct Member<'a> {
    /// The process, or the client that is attached to its container, until that is reaped.
    pub pid: Option<Pid>,
    pub container: Option<Container<'a>>,
    pub is_sidecar: bool,
    probe: Option<(Check, Setting)>,
    pub prober: Prober,
    pub revival: Revival,
}

impl<'a> Member<'a> {
    pub fn new(
        pid: Pid,
        container: Option<Container<'a>>,
        is_sidecar: bool,
        probe: Option<(Check, Setting)>,
    ) -> Self {
        let mut prober = Prober::off();
        probe.iter().for_each(|_| prober.begin(Instant::now()));
        let revival = Revival::new(Instant::now());
        Self { pid: Some(pid), container, is_sidecar, probe, prober, revival }
    }

    /// Goes on as another process. It has been ready once, so that one is not probed.
    pub fn continue_as(&mut self, successor: Self) {
        (self.pid, self.container, self.probe) = (successor.pid, successor.container, None);
    }

    pub fn has_ended(&self) -> bool {
        self.pid.is_none()
    }

    pub fn is_ready(&self) -> bool {
        self.probe.is_none() || self.prober.has_passed()
    }

    pub fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.prober
            .watched()
            .into_iter()
            .chain(self.container.as_ref().and_then(Container::watched))
    }

    pub fn tend(&mut self, now: Instant) {
        self.container.iter_mut().for_each(|container| container.relay());
        if let Some((check, setting)) = &self.probe {
            let spawn = |program: &_| {
                let nowhere = File::options().write(true).open("/dev/null").ok()?;
                let wiring = Wiring { output: Some([nowhere.as_fd(); 2]), ..Wiring::default() };
                setting.spawn(program, &Env::new(), wiring).ok()
            };
            self.prober.tend(check, now, spawn);
        }
    }

    /// How the member ended, if the child that was reaped is its own.
    pub fn reaped(&mut self, child: Pid, status: ExitStatus, now: Instant) -> Option<Exit> {
        self.prober.reaped(child, status.success(), now);
        self.pid.take_if(|pid| *pid == child)?;
        self.prober.give_up();
        Some(self.container.take().map_or_else(|| sys::exit_of(status), Container::finish))
    }
}
