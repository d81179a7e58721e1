//! One process of an attempt, as its runner follows it.

use std::{os::fd::BorrowedFd, process::ExitStatus, time::Instant};

use ganger_engine::Exit;
use rustix::process::Pid;

use super::{pulse::Pulse, revival::Revival};
use crate::{
    container::Container,
    keeper::{Setting, probe::Prober},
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
    pub pulse: Option<Pulse<'a>>,
    pub revival: Revival,
    pub entrance: Option<Box<crate::session::Entrance>>,
}

impl<'a> Member<'a> {
    pub fn new(
        pid: Pid,
        container: Option<Container<'a>>,
        is_sidecar: bool,
        probe: Option<(Check, Setting)>,
        pulse: Option<Pulse<'a>>,
    ) -> Self {
        let mut prober = Prober::off();
        probe.iter().for_each(|_| prober.begin(Instant::now()));
        let revival = Revival::new(Instant::now());
        Self {
            pid: Some(pid),
            container,
            is_sidecar,
            probe,
            prober,
            pulse,
            revival,
            entrance: None,
        }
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
        let container = self.container.as_ref().and_then(Container::watched);
        self.probers().filter_map(Prober::watched).chain(container)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.probers().filter_map(Prober::deadline).min()
    }

    pub fn stop_probing(&mut self) {
        self.prober.give_up();
        self.pulse.take().into_iter().for_each(|mut pulse| pulse.prober.give_up());
    }

    fn probers(&self) -> impl Iterator<Item = &Prober> {
        self.pulse.iter().map(|pulse| &pulse.prober).chain([&self.prober])
    }

    pub fn tend(&mut self, now: Instant) {
        self.container.iter_mut().for_each(|container| container.relay());
        if let Some((check, setting)) = &self.probe {
            self.prober.tend(check, now, |program| setting.spawn_quietly(program));
        }
        self.pulse.iter_mut().for_each(|pulse| pulse.tend(now));
    }

    /// How the member ended, if the child that was reaped is its own.
    pub fn reaped(&mut self, child: Pid, status: ExitStatus, now: Instant) -> Option<Exit> {
        self.prober.reaped(child, status.success(), now);
        self.pulse.iter_mut().for_each(|pulse| pulse.reaped(child, status.success(), now));
        self.pid.take_if(|pid| *pid == child)?;
        self.stop_probing();
        Some(self.container.take().map_or_else(|| sys::exit_of(status), Container::finish))
    }
}
