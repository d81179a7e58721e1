//! One process of an attempt, as its runner follows it.

use std::{os::fd::BorrowedFd, process::ExitStatus, time::Instant};

use ganger_engine::Exit;
use rustix::process::Pid;

use super::{backoff::RestartBackoff, liveness::LivenessProbe};
use crate::{
    child::{ProbeCommand, Prober},
    container::Container,
    session::ExecTarget,
    sys,
};

/// An init step or a main process that has been started, on the host or in a container, with its
/// probes.
pub struct PodProcess<'a> {
    /// The process, or the client that is attached to its container, until that is reaped.
    pub pid: Option<Pid>,
    pub container: Option<Container<'a>>,
    pub is_sidecar: bool,
    readiness: Option<ProbeCommand>,
    /// Tries `readiness`.
    prober: Prober,
    pub liveness: Option<LivenessProbe<'a>>,
    pub backoff: RestartBackoff,
    /// How a session's command starts beside this process, until the keeper has been told.
    pub exec_target: Option<Box<ExecTarget>>,
}

impl<'a> PodProcess<'a> {
    pub fn new(
        pid: Pid,
        container: Option<Container<'a>>,
        is_sidecar: bool,
        readiness: Option<ProbeCommand>,
        liveness: Option<LivenessProbe<'a>>,
        exec_target: ExecTarget,
    ) -> Self {
        let now = Instant::now();
        Self {
            pid: Some(pid),
            container,
            is_sidecar,
            prober: if readiness.is_some() { Prober::until_it_passes(now) } else { Prober::off() },
            readiness,
            liveness,
            backoff: RestartBackoff::new(now),
            exec_target: Some(exec_target.into()),
        }
    }

    /// Goes on as the process that has replaced it. A sidecar that has been ready once is not
    /// probed again.
    pub fn continue_as(&mut self, successor: Self) {
        self.pid = successor.pid;
        self.container = successor.container;
        self.readiness = None;
    }

    pub fn has_ended(&self) -> bool {
        self.pid.is_none()
    }

    pub fn is_ready(&self) -> bool {
        self.readiness.is_none() || self.prober.has_passed()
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
        if let Some(mut liveness) = self.liveness.take() {
            liveness.prober.give_up();
        }
    }

    fn probers(&self) -> impl Iterator<Item = &Prober> {
        let liveness = self.liveness.as_ref().map(|liveness| &liveness.prober);
        [liveness, Some(&self.prober)].into_iter().flatten()
    }

    pub fn poll(&mut self, now: Instant) {
        if let Some(container) = &mut self.container {
            container.relay();
        }
        if let Some(ProbeCommand { check, exec_env }) = &self.readiness {
            self.prober.poll(check, now, |program| exec_env.spawn_quietly(program));
        }
        if let Some(liveness) = &mut self.liveness {
            liveness.poll(now);
        }
    }

    /// How the process ended, if the child that was reaped is its own.
    pub fn reaped(&mut self, child: Pid, status: ExitStatus, now: Instant) -> Option<Exit> {
        self.prober.reaped(child, status.success(), now);
        if let Some(liveness) = &mut self.liveness {
            liveness.reaped(child, status.success(), now);
        }
        self.pid.take_if(|pid| *pid == child)?;
        self.stop_probing();
        Some(self.container.take().map_or_else(|| sys::exit_of(status), Container::finish))
    }
}
