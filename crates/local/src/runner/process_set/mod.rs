//! Waiting for an attempt's processes, and stopping them, while listening to the keeper.

mod finish;

use std::{
    os::fd::AsFd,
    path::Path,
    time::{Duration, Instant},
};

use ganger_engine::{Exit, Fault, Stop};
use ganger_spec::Span;
use rustix::event::{PollFd, PollFlags};

pub use self::finish::Started;
use super::{pod_process::PodProcess, starter::Starter};
use crate::{
    child::{Shortage, StartError, cannot_start},
    pod::PodSpec,
    protocol::{Channel, Received, RunnerEvent, RunnerOrder},
    sys::{self, Reaped, Signals},
    task_log::log_line,
};

/// Keeps a sidecar that ends at once from spinning, under `backoff: 0s`.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const SHORTAGE_RETRY: Duration = Duration::from_millis(500);

/// The attempt goes no further: something has failed, or it was told to stop.
pub struct Halt;

/// The first order to stop.
#[derive(Clone, Copy)]
struct StopOrder {
    stop: Stop,
    /// When the grace ends. A later order can only bring that forward.
    kill_at: Instant,
}

/// The processes of one pod, and the runner's connection to its keeper.
///
/// Every wait of the runner goes through this, so whatever it waits for, children are reaped,
/// probes are tried and orders are heard. The first failure of any process decides how the attempt
/// ends.
pub struct ProcessSet<'a> {
    /// `None` once the keeper has died. Whoever cleans up after it finds the rest through us.
    keeper: Option<Channel>,
    signals: Signals,
    spec: &'a PodSpec,
    /// A folder on the disk that the attempt's own files go to.
    run_dir: &'a Path,
    contained: bool,
    /// The processes that have been started, in the order of the spec's.
    started: Vec<PodProcess<'a>>,
    /// How many processes have been started, or started again.
    start_count: usize,
    has_children: bool,
    /// The first failure.
    failure: Option<Exit>,
    /// The position of the process whose failure that is.
    culprit: Option<usize>,
    order: Option<StopOrder>,
    /// Whether an order to stop came before the end, and before any failure.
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
            start_count: 0,
            has_children: false,
            failure: None,
            culprit: None,
            order: None,
            stopped: false,
            winding_down: false,
        }
    }

    /// Tells the keeper, if it lives.
    pub fn send(&mut self, event: &RunnerEvent) {
        if let Some(keeper) = &mut self.keeper {
            keeper.send(event);
            keeper.flush();
        }
    }

    pub fn take_orders(&mut self, orders: impl IntoIterator<Item = RunnerOrder>) {
        for order in orders {
            let RunnerOrder::Stop(stop) = order else { continue };
            let kill_at = Instant::now() + stop.grace.into();
            let first = self.order.get_or_insert(StopOrder { stop, kill_at });
            first.kill_at = first.kill_at.min(kill_at);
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

    /// Starts the spec's next process.
    pub fn start_next(&mut self, starter: &Starter<'a>) -> Result<(), Halt> {
        self.check_for_stop()?;
        let position = self.started.len();
        let started = loop {
            match self.launch(starter, position) {
                Err(StartError::Shortage(shortage)) => self.wait_out(&shortage)?,
                outcome => break outcome.map_err(StartError::into_exit),
            }
        };
        self.culprit = if started.is_err() { Some(position) } else { None };
        let mut process = self.require(started)?;
        if position == 0 {
            self.send(&RunnerEvent::Started);
        }
        if position == self.spec.init.len()
            && let Some(exec_target) = process.exec_target.take()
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
        self.start_count += 1;
        let is_first_main = position == self.spec.init.len();
        let live = if is_first_main { self.spec.live.as_ref() } else { None };
        starter.start(self.start_count - 1, process, live)
    }

    /// Waits until `holds` is true of the last `count` processes. Meanwhile sidecars are kept
    /// running.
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

    /// Schedules a sidecar's restart, or notes the attempt's failure.
    fn handle_exit(&mut self, position: usize, exit: Exit) {
        let process = &mut self.started[position];
        let has_run = process.backoff.has_begun() || !matches!(exit, Exit::CouldNotStart { .. });
        if process.is_sidecar && self.winding_down {
            return;
        }
        if process.is_sidecar && process.is_ready() && has_run {
            let first = SHORTEST_PAUSE.max(self.spec.backoff.into());
            let pause = process.backoff.ended(Instant::now(), first);
            let pause = Span::micros(pause.as_micros() as u64);
            self.log(position, exit, &format!(", and runs again in {pause}"));
            return;
        }
        let exit = match exit {
            Exit::Code(0) if process.is_sidecar => {
                cannot_start("a sidecar step ended before it was ready".into())
            }
            Exit::Code(0) => return,
            exit => exit,
        };
        if self.failure.is_none() {
            // A process that fails of being stopped is not to blame.
            self.culprit = if self.winding_down { None } else { Some(position) };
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
        for liveness in self.started.iter_mut().filter_map(|process| process.liveness.as_mut()) {
            liveness.schedule(Instant::now());
        }
    }

    pub fn are_last_ready(&self, count: usize) -> bool {
        self.started.iter().rev().take(count).all(PodProcess::is_ready)
    }

    fn listen(&mut self) {
        let Some(keeper) = &mut self.keeper else { return };
        let Received { messages, is_open } = keeper.receive();
        self.take_orders(messages);
        if !is_open {
            self.keeper = None;
        }
    }

    /// Reaps the children that have ended, and moves probes and output along.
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
        for process in &mut self.started {
            process.poll(Instant::now());
        }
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
        fds.extend(self.keeper.as_ref().map(Channel::interest));
        let probes = self.started.iter().filter_map(PodProcess::deadline);
        sys::wait(&mut fds, probes.chain(deadline).min());
    }
}
