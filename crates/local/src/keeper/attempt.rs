//! One attempt, from its first process until the last is gone and its log is complete.

use std::{
    os::{fd::BorrowedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    rc::Rc,
    slice,
    time::Instant,
};

use ganger_core::{Ending, Exit, Stop, Time, Usage};
use ganger_spec::{Signal, Span, StopScope};
use rustix::process::Pid;

use super::{
    command::{Prepared, Wiring, cannot_start},
    output::Output,
    probe::Prober,
    stopping::Stopping,
};
use crate::{
    cgroup::{Cgroups, MemoryLimit},
    launch::{Launch, Template},
    log,
    process::Process,
    protocol::Running,
    sys::{self, Reaped},
};

pub struct Attempt {
    pub launch: Launch,
    prepared: Rc<Prepared>,
    started: Time,
    output: Output,
    limit: Option<MemoryLimit>,
    prober: Prober,
    /// How many steps have begun: each init step, and then the processes as one.
    steps_begun: usize,
    /// The processes of the present step that still run.
    mains: Vec<Pid>,
    /// The first failure of any of them, or the reason that their outcome means nothing.
    failure: Option<Exit>,
    stopping: Option<Stopping>,
    stopped: bool,
    /// The end of a stop's grace, after which output no longer waits for a full disk.
    drop_output_at: Option<Instant>,
    has_processes: bool,
    usage: Usage,
}

impl Attempt {
    pub fn begin(
        launch: Launch,
        prepared: Rc<Prepared>,
        log: log::Writer,
        cgroups: &Cgroups,
        started: Time,
    ) -> Result<Self, Exit> {
        let output = Output::new(log)
            .map_err(|error| cannot_start(format!("cannot make a pipe: {error}")))?;
        let wanted = cgroups.memory.as_ref().zip(prepared.template.memory);
        let limit = wanted.map(|(cgroup, bytes)| cgroup.limit(bytes)).transpose();
        let limit = limit.map_err(|error| cannot_start(format!("cannot limit memory: {error}")))?;
        let mut attempt = Self {
            launch,
            prepared,
            started,
            output,
            limit,
            prober: Prober::off(),
            steps_begun: 0,
            mains: Vec::new(),
            failure: None,
            stopping: None,
            stopped: false,
            drop_output_at: None,
            has_processes: true,
            usage: Usage::default(),
        };
        attempt.begin_step(Instant::now());
        match attempt.failure.take_if(|_| attempt.mains.is_empty()) {
            Some(exit) => Err(exit),
            None => Ok(attempt),
        }
    }

    pub fn template(&self) -> &Template {
        &self.prepared.template
    }

    pub fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.output.watched().chain(self.prober.watched())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let next = match self.has_processes {
            true => self.stopping.as_ref().map(Stopping::deadline),
            false => self.drop_output_at,
        };
        [next, self.output.deadline(), self.prober.deadline()].into_iter().flatten().min()
    }

    /// Whether it is ready, and whether it is stuck. Each changes at most once.
    pub fn milestones(&self) -> [bool; 2] {
        [self.prober.has_passed(), self.stuck().is_some()]
    }

    pub fn running(&self) -> Running {
        Running {
            started: self.started,
            ready: self.prober.has_passed(),
            log_from: self.output.log.lower_bound(),
            stuck: self.stuck().cloned(),
        }
    }

    pub fn mains(&self) -> impl Iterator<Item = Process> {
        self.mains.iter().copied().filter_map(Process::find)
    }

    pub fn stop(&mut self, stop: Stop, now: Instant) {
        // A main process that has already ended was not stopped.
        self.reap(now);
        self.stopped |= !self.mains.is_empty();
        self.wind_down(stop, now);
    }

    /// Stops the attempt for a reason that is not the task's or the core's.
    pub fn abandon(&mut self, cause: &str, now: Instant) {
        if !self.mains.is_empty() && !self.stopped {
            self.failure.get_or_insert(Exit::Lost(cause.to_owned()));
        }
        self.wind_down(self.template().stop, now);
    }

    /// Does what is due, and says whether the attempt is over.
    pub fn tend(&mut self, cgroups: &Cgroups, now: Instant) -> bool {
        self.reap(now);
        if !self.has_processes {
            return self.output.drain(now) || self.drop_output_at.is_some_and(|at| at <= now);
        }
        self.output.pump(now);
        if let Some(stopping) = &mut self.stopping {
            stopping.kill_if_due(&self.mains, cgroups, now);
        }
        if let Some(check) = &self.prepared.template.check {
            let spawn = |program: &_| {
                self.prepared.spawn(program, &self.launch.env, Wiring::default()).ok()
            };
            self.prober.tend(check, now, spawn);
        }
        false
    }

    pub fn end(self, ended: Time) -> Ending {
        let out_of_memory = || self.limit.as_ref().is_some_and(MemoryLimit::has_killed);
        let exit = match self.failure {
            None => Exit::Code(0),
            Some(lost @ Exit::Lost(_)) => lost,
            Some(_) if out_of_memory() => Exit::OutOfMemory,
            Some(exit) => exit,
        };
        let peak = self.limit.as_ref().and_then(MemoryLimit::peak);
        Ending {
            started: self.started,
            ended,
            exit,
            stopped: self.stopped,
            ready: self.prober.has_passed(),
            usage: Usage { peak_memory: peak.unwrap_or(self.usage.peak_memory), ..self.usage },
            log: self.output.log.span(),
            log_tail: self.output.log.tail(),
        }
    }

    fn stuck(&self) -> Option<&String> {
        self.stopping.as_ref()?.stuck.as_ref()
    }

    fn begin_step(&mut self, now: Instant) {
        let Template { init, processes, check, stop, .. } = &self.prepared.template;
        let programs = init.get(self.steps_begun).map_or(processes.as_slice(), slice::from_ref);
        self.steps_begun += 1;
        let cgroup = self.limit.as_ref().map(MemoryLimit::members);
        let wiring = Wiring { output: Some(self.output.writers()), cgroup };
        for program in programs {
            match self.prepared.spawn(program, &self.launch.env, wiring) {
                Ok(pid) => self.mains.push(pid),
                Err(exit) => {
                    self.failure = Some(exit);
                    let at_once = Stop { grace: Span::ZERO, scope: StopScope::Main, ..*stop };
                    self.stopping = Some(Stopping::begin(at_once, &self.mains, now));
                    return;
                }
            }
        }
        if self.steps_begun > init.len() && check.is_some() {
            self.prober.begin(now);
        }
    }

    fn wind_down(&mut self, stop: Stop, now: Instant) {
        let end = now + stop.grace.into();
        self.drop_output_at = Some(self.drop_output_at.map_or(end, |earlier| earlier.min(end)));
        self.prober.give_up();
        self.stopping.get_or_insert_with(|| Stopping::begin(stop, &self.mains, now)).hasten(end);
    }

    fn reap(&mut self, now: Instant) {
        let mut any_ended = false;
        self.has_processes = loop {
            match sys::reap() {
                Reaped::Child(pid, status, usage) => self.reaped(pid, status, usage, now),
                Reaped::NoneHasEnded => break true,
                Reaped::NoChildren => break false,
            }
            any_ended = true;
        };
        if any_ended && self.mains.is_empty() && self.has_processes {
            let leftovers =
                Stop { signal: Signal::default(), scope: StopScope::Main, ..self.template().stop };
            self.stopping
                .get_or_insert_with(|| Stopping::begin(leftovers, &[], now))
                .warn_orphans();
        }
    }

    fn reaped(&mut self, pid: Pid, status: ExitStatus, usage: Usage, now: Instant) {
        if self.prober.reaped(pid, status.success(), now) {
            return;
        }
        self.usage.cpu = self.usage.cpu + usage.cpu;
        self.usage.peak_memory = self.usage.peak_memory.max(usage.peak_memory);
        let Some(position) = self.mains.iter().position(|main| *main == pid) else { return };
        self.mains.remove(position);
        if !status.success() {
            self.failure.get_or_insert(match status.signal() {
                Some(signal) => Exit::Signal(signal as u8),
                None => Exit::Code(status.code().unwrap_or_default() as u8),
            });
        }
        if self.mains.is_empty() {
            self.prober.give_up();
            let goes_on = self.failure.is_none() && self.stopping.is_none();
            if goes_on && self.steps_begun <= self.template().init.len() {
                self.begin_step(now);
            }
        }
    }
}
