//! Waiting for an attempt's processes, and stopping them, while listening to the keeper.

use std::{
    os::fd::AsFd,
    path::Path,
    time::{Duration, Instant},
};

use ganger_engine::{Exit, Fault, Stop};
use ganger_spec::{Signal, Span, StopScope};
use rustix::event::{PollFd, PollFlags};

use super::{pod_process::PodProcess, starter::Starter};
use crate::{
    cgroup::Cgroups,
    child::{STUCK_AFTER, Shortage, StartError, StopRule, Stopping, cannot_start, native_signal},
    pod::PodSpec,
    process,
    protocol::{Channel, Outcome, RunnerEvent, RunnerOrder},
    sys::{self, Reaped, Signals},
    task_log::log_line,
};

/// How long the runtime's own processes get to tidy up after the last container.
const RUNTIME_EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How often SIGKILL is repeated for a container.
const KILL_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps a sidecar that ends at once from spinning, under `backoff: 0s`.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const SHORTAGE_RETRY: Duration = Duration::from_millis(500);

/// The attempt goes no further: something has failed, or it was told to stop.
pub struct Halt;

pub struct ProcessSet<'a> {
    /// `None` once the keeper has died. Whoever cleans up after it finds the rest through us.
    keeper: Option<Channel>,
    signals: Signals,
    spec: &'a PodSpec,
    /// It is on the disk that the attempt's own files go to.
    run_dir: &'a Path,
    contained: bool,
    /// In the order of the blueprint's processes.
    started: Vec<PodProcess<'a>>,
    /// How many processes it has started, or started again.
    starts: usize,
    has_children: bool,
    failure: Option<Exit>,
    /// The position of the process whose failure that is.
    culprit: Option<usize>,
    /// The first order to stop, and when the grace ends.
    order: Option<(Stop, Instant)>,
    stopped: bool,
    winding_down: bool,
}

impl<'a> ProcessSet<'a> {
    pub fn new(keeper: Channel, signals: Signals, spec: &'a PodSpec, run_dir: &'a Path) -> Self {
        Self {
            keeper: Some(keeper),
            signals,
            spec,
            run_dir,
            contained: spec.own.contained,
            started: Vec::new(),
            starts: 0,
            has_children: false,
            failure: None,
            culprit: None,
            order: None,
            stopped: false,
            winding_down: false,
        }
    }

    pub fn send(&mut self, event: &RunnerEvent) {
        if let Some(keeper) = &mut self.keeper {
            keeper.send(event);
            keeper.flush();
        }
    }

    pub fn take_orders(&mut self, orders: impl IntoIterator<Item = RunnerOrder>) {
        for order in orders {
            let RunnerOrder::Stop(stop) = order else { continue };
            let end = Instant::now() + stop.grace.into();
            let (_, kill_at) = self.order.get_or_insert((stop, end));
            *kill_at = end.min(*kill_at);
        }
    }

    /// Halts if there is an order to stop.
    pub fn check_for_stop(&mut self) -> Result<(), Halt> {
        self.listen();
        self.stopped |= self.order.is_some();
        if self.stopped { Err(Halt) } else { Ok(()) }
    }

    /// Halts with the outcome's failure, unless an order to stop is what caused that.
    pub fn require<T>(&mut self, outcome: Result<T, Exit>) -> Result<T, Halt> {
        outcome.map_err(|exit| {
            if self.check_for_stop().is_ok() {
                self.failure.get_or_insert(exit);
            }
            Halt
        })
    }

    /// Says what a start waits for, and returns when it is time to try again.
    pub fn wait_out(&mut self, shortage: &Shortage) -> Result<(), Halt> {
        self.send(&RunnerEvent::HeldUp(shortage.obstacle(&[self.run_dir])));
        self.sleep(Some(Instant::now() + SHORTAGE_RETRY));
        self.poll();
        if self.failure.is_some() { Err(Halt) } else { self.check_for_stop() }
    }

    /// Starts the blueprint's next process.
    pub fn start_next(&mut self, starter: &Starter<'a>) -> Result<(), Halt> {
        self.check_for_stop()?;
        let position = self.started.len();
        let started = loop {
            match self.launch(starter, position) {
                Err(StartError::Shortage(shortage)) => self.wait_out(&shortage)?,
                outcome => break outcome.map_err(StartError::into_exit),
            }
        };
        self.culprit = started.is_err().then_some(position);
        let mut process = self.require(started)?;
        if position == 0 {
            self.send(&RunnerEvent::Started);
        }
        if let Some(exec_target) =
            process.exec_target.take().filter(|_| position == self.spec.init.len())
        {
            self.send(&RunnerEvent::ExecTarget(exec_target));
        }
        self.started.push(process);
        Ok(())
    }

    fn launch(
        &mut self,
        starter: &Starter<'a>,
        position: usize,
    ) -> Result<PodProcess<'a>, StartError> {
        let process = self.spec.processes().nth(position).expect("one of its processes");
        self.starts += 1;
        let live = self.spec.live.as_ref().filter(|_| position == self.spec.init.len());
        starter.start(self.starts - 1, process, live)
    }

    /// `holds` is asked about the last `count` members. Meanwhile sidecars are kept running.
    pub fn wait_for_last(
        &mut self,
        starter: &Starter<'a>,
        count: usize,
        holds: fn(&PodProcess) -> bool,
    ) -> Result<(), Halt> {
        loop {
            self.poll();
            if self.failure.is_some() {
                return Err(Halt);
            }
            if self.started.iter().rev().take(count).all(holds) {
                return Ok(());
            }
            self.check_for_stop()?;
            self.restart_sidecars(starter);
            self.sleep(self.started.iter().filter_map(|process| process.backoff.due).min());
        }
    }

    fn restart_sidecars(&mut self, starter: &Starter<'a>) {
        for position in 0..self.started.len() {
            if self.started[position].backoff.take_if_due(Instant::now()) {
                match self.launch(starter, position) {
                    Ok(successor) => self.started[position].continue_as(successor),
                    Err(error) => self.handle_exit(position, error.into_exit()),
                }
            }
        }
    }

    fn handle_exit(&mut self, position: usize, exit: Exit) {
        let process = &mut self.started[position];
        let has_run = process.backoff.has_begun() || !matches!(exit, Exit::CouldNotStart { .. });
        let exit = match exit {
            _ if process.is_sidecar && self.winding_down => return,
            _ if process.is_sidecar && process.is_ready() && has_run => {
                let first = SHORTEST_PAUSE.max(self.spec.backoff.into());
                let pause = process.backoff.ended(Instant::now(), first);
                let pause = Span::micros(pause.as_micros() as u64);
                return self.log(position, exit, &format!(", and runs again in {pause}"));
            }
            Exit::Code(0) if process.is_sidecar => {
                cannot_start("a sidecar step ended before it was ready".into())
            }
            Exit::Code(0) => return,
            exit => exit,
        };
        if self.failure.is_none() {
            // Those that fail of being stopped are not to blame.
            self.culprit = Some(position).filter(|_| !self.winding_down);
            self.failure = Some(exit);
        }
    }

    /// Says in the attempt's log how one of several processes ended.
    fn log(&self, position: usize, exit: Exit, sequel: &str) {
        if let Some(title) = self.spec.title(position) {
            log_line(format_args!("{title} {}{sequel}", Fault::Exit(exit)));
        }
    }

    /// Tells the keeper, and begins to watch over the attempt's health.
    pub fn become_ready(&mut self) {
        self.send(&RunnerEvent::Ready);
        let probes = self.started.iter_mut().filter_map(|process| process.liveness.as_mut());
        probes.for_each(|liveness| liveness.schedule(Instant::now()));
    }

    pub fn are_last_ready(&self, count: usize) -> bool {
        self.started.iter().rev().take(count).all(PodProcess::is_ready)
    }

    /// Stops the main processes, tells the outcome, and stops sidecars and whatever is left.
    /// `is_whole` says that every process was started.
    pub fn finish(
        &mut self,
        own_way: Stop,
        is_whole: bool,
        after_processes: impl FnOnce(),
    ) -> Outcome {
        self.winding_down = true;
        self.started.iter_mut().for_each(PodProcess::stop_probing);
        let now = Instant::now();
        let (stop, _) = *self.order.get_or_insert((own_way, now + own_way.grace.into()));
        // A runtime can signal only a container's main process, which passes it on.
        let scope = if self.contained { StopScope::Main } else { stop.scope };
        let is_running = self.started.iter().any(|process| !process.has_ended());
        let first = match is_running || self.stopped {
            true => Stop { scope, ..stop },
            false => Stop { signal: Signal::default(), scope: StopScope::Main, ..stop },
        };
        let mut stopping = Stopping::begin(first, self.spec.stop_rule, &[], now);
        let signal = (scope == StopScope::Main).then_some(stop.signal);

        self.stop(&mut stopping, signal, |_, process| !process.is_sidecar);
        let cut_short = Exit::Signal(native_signal(stop.signal).as_raw() as u8);
        let has_ended = |process: &PodProcess| process.is_sidecar || process.has_ended();
        let is_whole = is_whole && self.started.iter().all(has_ended);
        let exit = self.failure.take().unwrap_or(if is_whole { Exit::Code(0) } else { cut_short });
        // It is no success until its outputs are kept, and the runner may not live that long.
        let so_far = match exit == Exit::Code(0) && self.spec.has_outputs() {
            true => Exit::OutputsNotKept("their collection was cut short".into()),
            false => exit.clone(),
        };
        self.send(&RunnerEvent::Decided(Outcome { exit: so_far, stopped: self.stopped }));
        for sidecar in (0..self.started.len()).rev() {
            self.stop(&mut stopping, signal, |position, _| position == sidecar);
        }
        // Only now, so that it is among the last lines, which are shown with a failure.
        if let Some(position) = self.culprit.filter(|_| !self.stopped) {
            self.log(position, exit.clone(), "");
        }
        after_processes();
        self.clear_leftovers(&mut stopping);
        Outcome { exit, stopped: self.stopped }
    }

    /// Signals those that `picks`, and waits for their end, or for them to prove stuck.
    fn stop(
        &mut self,
        stopping: &mut Stopping,
        signal: Option<Signal>,
        picks: impl Fn(usize, &PodProcess) -> bool,
    ) {
        let live = |started: &[PodProcess]| -> Vec<usize> {
            (0..started.len())
                .filter(|&at| !started[at].has_ended() && picks(at, &started[at]))
                .collect()
        };
        for at in live(&self.started) {
            match (&self.started[at], signal) {
                (PodProcess { container: Some(container), .. }, Some(signal)) => {
                    container.signal(signal.short_name());
                }
                (PodProcess { pid: Some(pid), .. }, Some(_)) => stopping.signal_main(*pid),
                _ => {}
            }
        }
        // A wrapper may end at once, while the program that it started goes on saving its work.
        let awaits_programs = signal.is_some() && self.spec.stop_rule == StopRule::ThroughShells;
        while ((stopping.advance() && awaits_programs) || !live(&self.started).is_empty())
            && !self.is_overdue()
        {
            let next = self.kill_if_due(stopping);
            self.sleep(Some(stopping.next_look(next)));
            self.listen();
            self.poll();
        }
    }

    /// Whether SIGKILL has had its time. The keeper then takes over, and reports what is stuck.
    fn is_overdue(&self) -> bool {
        self.order.is_some_and(|(_, kill_at)| kill_at + STUCK_AFTER <= Instant::now())
    }

    /// Returns when it is next due.
    fn kill_if_due(&mut self, stopping: &mut Stopping) -> Instant {
        let now = Instant::now();
        let kill_at = self.order.map_or(now, |(_, kill_at)| kill_at);
        if now < kill_at {
            return kill_at;
        }
        if self.contained {
            let containers = self.started.iter().filter_map(|process| process.container.as_ref());
            containers.for_each(|container| container.signal("KILL"));
        } else {
            stopping.hasten(kill_at);
            stopping.kill_if_due(&[], &Cgroups::default(), now);
        }
        now + KILL_INTERVAL
    }

    /// What outlasts this is the keeper's to deal with.
    fn clear_leftovers(&mut self, stopping: &mut Stopping) {
        let timeout = Instant::now() + RUNTIME_EXIT_TIMEOUT;
        loop {
            self.listen();
            self.poll();
            let end = self.order.filter(|_| !self.contained).map_or(timeout, |order| order.1);
            if !self.has_children || process::only_outsiders_remain() {
                return;
            }
            if !self.contained {
                stopping.signal_leftovers();
                self.kill_if_due(stopping);
            }
            if end <= Instant::now() {
                return;
            }
            self.sleep(Some(stopping.next_look(end)));
        }
    }

    fn listen(&mut self) {
        let Some((orders, open)) = self.keeper.as_mut().map(Channel::receive) else { return };
        self.take_orders(orders);
        self.keeper.take_if(|_| !open);
    }

    fn poll(&mut self) {
        // Only the keeper can stop a runner, which is how it knows what the end means.
        self.signals.drain();
        self.has_children = loop {
            let (pid, status) = match sys::reap() {
                Reaped::Child(pid, status, _) => (pid, status),
                Reaped::NoneHasEnded => break true,
                Reaped::NoChildren => break false,
            };
            for position in 0..self.started.len() {
                if let Some(exit) = self.started[position].reaped(pid, status, Instant::now()) {
                    self.handle_exit(position, exit);
                }
            }
        };
        self.started.iter_mut().for_each(|process| process.poll(Instant::now()));
        if self.failure.is_none() {
            self.failure =
                self.started.iter().find_map(|process| process.liveness.as_ref()?.failure());
        }
    }

    fn sleep(&self, deadline: Option<Instant>) {
        let readable =
            self.started.iter().flat_map(PodProcess::watched).chain([self.signals.as_fd()]);
        let mut fds: Vec<_> =
            readable.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        fds.extend(self.keeper.iter().map(Channel::interest));
        let probes = self.started.iter().filter_map(PodProcess::deadline);
        sys::wait(&mut fds, probes.chain(deadline).min());
    }
}
