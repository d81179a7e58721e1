//! One process of an attempt, as its runner follows it.

use std::{os::fd::BorrowedFd, process::ExitStatus, time::Instant};

use ganger_engine::Exit;
use rustix::process::Pid;

use super::{backoff::RestartBackoff, liveness::LivenessProbe};
use crate::{
    child::{Check, ExecEnv, Prober},
    container::Container,
    session::ExecTarget,
    sys,
};

pub struct PodProcess<'a> {
    /// The process, or the client that is attached to its container, until that is reaped.
    pub pid: Option<Pid>,
    pub container: Option<Container<'a>>,
    pub is_sidecar: bool,
    probe: Option<(Check, ExecEnv)>,
    pub prober: Prober,
    pub liveness: Option<LivenessProbe<'a>>,
    pub backoff: RestartBackoff,
    pub exec_target: Option<Box<ExecTarget>>,
}

impl<'a> PodProcess<'a> {
    pub fn new(
        pid: Pid,
        container: Option<Container<'a>>,
        is_sidecar: bool,
        probe: Option<(Check, ExecEnv)>,
        liveness: Option<LivenessProbe<'a>>,
    ) -> Self {
        let mut prober = Prober::off();
        probe.iter().for_each(|_| prober.begin(Instant::now()));
        let backoff = RestartBackoff::new(Instant::now());
        Self {
            pid: Some(pid),
            container,
            is_sidecar,
            probe,
            prober,
            liveness,
            backoff,
            exec_target: None,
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
        self.liveness.take().into_iter().for_each(|mut liveness| liveness.prober.give_up());
    }

    fn probers(&self) -> impl Iterator<Item = &Prober> {
        self.liveness.iter().map(|liveness| &liveness.prober).chain([&self.prober])
    }

    pub fn poll(&mut self, now: Instant) {
        self.container.iter_mut().for_each(|container| container.relay());
        if let Some((check, exec_env)) = &self.probe {
            self.prober.poll(check, now, |program| exec_env.spawn_quietly(program));
        }
        self.liveness.iter_mut().for_each(|liveness| liveness.poll(now));
    }

    /// How the member ended, if the child that was reaped is its own.
    pub fn reaped(&mut self, child: Pid, status: ExitStatus, now: Instant) -> Option<Exit> {
        self.prober.reaped(child, status.success(), now);
        self.liveness.iter_mut().for_each(|liveness| liveness.reaped(child, status.success(), now));
        self.pid.take_if(|pid| *pid == child)?;
        self.stop_probing();
        Some(self.container.take().map_or_else(|| sys::exit_of(status), Container::finish))
    }
}
