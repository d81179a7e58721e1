//! One attempt, from its first process until the last is gone and its log is complete.

use std::{
    io::ErrorKind,
    net::SocketAddr,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    process::ExitStatus,
    rc::Rc,
    time::Instant,
};

use ganger_engine::{Ending, Exit, Stop, Time, Usage, log};
use ganger_spec::{Signal, Span, StopScope};
use rustix::process::Pid;

use super::{
    context::KeeperContext,
    log_file::LogFile,
    memory::MemoryLimit,
    output::Output,
    peak::PeakMeter,
    runner_handle::{RunnerHandle, Startup},
};
use crate::{
    child::{Prober, SpawnOptions, StartError, Stopping, cannot_start},
    process::{self, Process},
    protocol::{Channel, Launch, Outcome, Running, Template, Work},
    session,
    sys::{self, Reaped},
    variables::{LOG_FILE_VARIABLE, SESSION_SOCKET_VARIABLE},
};

/// An attempt that a keeper has started.
///
/// The keeper is a subreaper with one attempt at a time, so the attempt's processes are exactly its
/// descendants. [`Self::poll`] says that the attempt is over only when none of them is left, what a
/// runner set up has been cleaned up, and all output is in the log.
pub struct Attempt {
    pub launch: Launch,
    template: Rc<Template>,
    started: Time,
    output: Output,
    limit: Option<MemoryLimit>,
    peak: PeakMeter,
    prober: Prober,
    /// The task's process, or its runner, while that runs.
    main: Option<Pid>,
    /// Set for a pod.
    runner: Option<Box<RunnerHandle>>,
    /// How the main process failed, or the reason that its outcome means nothing.
    failure: Option<Exit>,
    stopping: Option<Stopping>,
    /// Whether an order to stop came while the outcome was open.
    stopped: bool,
    /// The end of a stop's grace, after which output no longer waits for a full disk.
    drop_output_at: Option<Instant>,
    has_processes: bool,
    usage: Usage,
}

/// What is reported as soon as it changes. Each changes at most once.
#[derive(Default, PartialEq, Eq)]
pub struct Milestones {
    pub has_address: bool,
    pub is_ready: bool,
    pub is_stuck: bool,
}

impl Attempt {
    /// Starts the attempt's main process.
    pub fn begin(
        mut launch: Launch,
        template: Rc<Template>,
        log: log::Writer,
        context: &KeeperContext,
        started: Time,
    ) -> Result<Self, StartError> {
        let path = launch.env.get(LOG_FILE_VARIABLE);
        let log_file =
            path.map(|path| open_log_file(path.as_ref(), &template, context)).transpose()?;
        // Pipes that are the account's own can be opened again, as `/dev/stderr`.
        let output = context
            .act(|| Output::new(log, log_file))
            .map_err(|error| StartError::io("cannot make a pipe", &error))?;
        let limit = template.memory.map(|bytes| MemoryLimit::new(bytes, &context.cgroups));
        let cgroup = limit.as_ref().and_then(MemoryLimit::cgroup);
        let options =
            SpawnOptions { output: Some(output.writers()), cgroup, ..context.spawn_options() };
        let mut prober = Prober::off();
        let (main, runner) = match &template.work {
            Work::Plain { program, check } => {
                if check.is_some() {
                    prober = Prober::until_it_passes(Instant::now());
                }
                (context.act(|| template.exec_env.spawn(program, &launch.env, options))?, None)
            }
            Work::Pod { spec, lingers, contained } => {
                // The keeper's cgroup is killed as a whole, and a runtime may start daemons that
                // other attempts need. A runner that is not root's could not leave by itself.
                let outside = if *contained { context.cgroups.outside() } else { None };
                let options = SpawnOptions {
                    cgroup: outside.as_ref().map(AsFd::as_fd).or(cgroup),
                    ..options
                };
                let (pid, runner) =
                    RunnerHandle::begin(spec, *lingers, &mut launch, context, options)?;
                (pid, Some(runner.into()))
            }
        };
        Ok(Self {
            launch,
            template,
            started,
            output,
            limit,
            peak: PeakMeter::new(Instant::now()),
            prober,
            main: Some(main),
            runner,
            failure: None,
            stopping: None,
            stopped: false,
            drop_output_at: None,
            has_processes: true,
            usage: Usage::default(),
        })
    }

    pub fn channel(&self) -> Option<&Channel> {
        self.runner.as_ref()?.channel()
    }

    pub fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.output.watched().chain(self.prober.watched())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let next = if !self.has_processes {
            self.runner.as_ref().and_then(|runner| runner.deadline()).or(self.drop_output_at)
        } else if self.is_cleaning() {
            None
        } else {
            self.stopping.as_ref().map(Stopping::deadline)
        };
        let measure_at = self.limit.as_ref().and_then(MemoryLimit::deadline);
        let sample_at = if self.has_processes { Some(self.peak.deadline()) } else { None };
        [next, measure_at, sample_at, self.output.deadline(), self.prober.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn startup(&self) -> &Startup {
        self.runner.as_ref().map_or(&Startup::Started, |runner| &runner.startup)
    }

    /// Moves the start, for an attempt whose runner had things to do or to wait for before its
    /// first process.
    pub fn count_time_from(&mut self, started: Time) {
        self.started = started;
    }

    pub fn milestones(&self) -> Milestones {
        Milestones {
            has_address: self.address().is_some(),
            is_ready: self.is_ready(),
            is_stuck: self.stuck().is_some(),
        }
    }

    pub fn running(&self) -> Running {
        Running {
            started: self.started,
            ready: self.is_ready(),
            log_from: self.output.log.lower_bound(),
            address: self.address(),
            stuck: self.stuck().cloned(),
        }
    }

    /// Whether the main process has ended badly, and unasked.
    pub fn has_failed(&self) -> bool {
        !self.stopped && self.outcome().exit != Exit::Code(0)
    }

    /// The outcome as far as the main process and the runner have told it. Until they have, it is a
    /// success.
    fn outcome(&self) -> Outcome {
        let decided = self.runner.as_ref().and_then(|runner| runner.outcome.as_ref());
        match (&self.failure, decided) {
            (Some(lost @ Exit::Lost(_)), _) => {
                Outcome { exit: lost.clone(), stopped: self.stopped }
            }
            (_, Some(decided)) => {
                Outcome { exit: decided.exit.clone(), stopped: decided.stopped && self.stopped }
            }
            (failure, None) => {
                Outcome { exit: failure.clone().unwrap_or(Exit::Code(0)), stopped: self.stopped }
            }
        }
    }

    pub fn restore_log(&mut self) {
        self.output.log.restore_if_deleted();
    }

    /// The main process, while it runs, for the journal.
    pub fn mains(&self) -> Vec<Process> {
        Vec::from_iter(self.main.and_then(Process::find))
    }

    pub fn stop(&mut self, stop: Stop, now: Instant) {
        // A main process that has already ended was not stopped.
        self.reap(now);
        self.stopped |= self.is_undecided();
        self.wind_down(stop, now);
    }

    /// Starts a session's relay. The relay is one of the attempt's processes, and so ends with it.
    /// If it cannot start, the server's wait for it times out.
    pub fn exec(&mut self, context: &KeeperContext, socket_name: &str) {
        if !self.is_undecided() || self.stopping.is_some() {
            return;
        }
        let (exec_env, container) = match &self.runner {
            Some(runner) => {
                let Some(target) = &runner.exec_target else { return };
                (&target.exec_env, target.container.as_ref())
            }
            None => (&self.template.exec_env, None),
        };
        let mut own = self.launch.env.clone();
        own.insert(SESSION_SOCKET_VARIABLE.into(), socket_name.into());
        let options = SpawnOptions {
            cgroup: self.limit.as_ref().and_then(MemoryLimit::cgroup),
            ..context.spawn_options()
        };
        let _ = context.act(|| exec_env.spawn(&session::exec_relay(container), &own, options));
    }

    /// Stops the attempt for a reason that is not the task's or the core's.
    pub fn abandon(&mut self, cause: &str, now: Instant) {
        if self.is_undecided() && !self.stopped {
            self.failure.get_or_insert(Exit::Lost(cause.to_owned()));
        }
        self.wind_down(self.template.stop, now);
    }

    /// Does what is due, and says whether the attempt is over.
    pub fn poll(&mut self, context: &KeeperContext, now: Instant) -> bool {
        self.reap(now);
        if self.limit.as_mut().is_some_and(|limit| limit.is_newly_exceeded(now)) {
            self.wind_down(Stop { grace: Span::ZERO, ..self.template.stop }, now);
        }
        if !self.has_processes {
            let Some(runner) = self.runner.as_mut().filter(|runner| runner.needs_cleaning(context))
            else {
                return self.output.drain(now) || self.drop_output_at.is_some_and(|at| at <= now);
            };
            self.has_processes = runner.clean_if_due(context, self.output.writers(), now);
            self.stopping = None;
        }
        self.output.pump(now);
        self.peak.sample_if_due(self.limit.as_ref().and_then(MemoryLimit::as_cgroup), now);
        if !self.is_cleaning()
            && let Some(stopping) = &mut self.stopping
        {
            if self.main.is_some() {
                stopping.advance();
            } else {
                stopping.signal_leftovers();
            }
            stopping.kill_if_due(self.main.as_slice(), &context.cgroups, now);
        }
        if let Work::Plain { check: Some(check), .. } = &self.template.work {
            let spawn = |program: &_| {
                context.act(|| {
                    self.template.exec_env.spawn(program, &self.launch.env, context.spawn_options())
                })
            };
            self.prober.poll(check, now, spawn);
        }
        false
    }

    /// Completes the log, and says how the attempt ended.
    pub fn end(mut self, context: &KeeperContext, ended: Time) -> Ending {
        self.output.finish(Instant::now());
        let ready = self.is_ready();
        let overrun = self.limit.as_ref().and_then(MemoryLimit::overrun);
        // The machine's memory can run out too, or that of a slice above the task.
        let was_killed_for_memory = context.has_new_memory_kills() || overrun.is_some();
        let Outcome { mut exit, stopped } = self.outcome();
        if !matches!(exit, Exit::Lost(_)) {
            let is_runner_silent =
                self.runner.as_ref().is_some_and(|runner| runner.outcome.is_none());
            if was_killed_for_memory {
                exit = Exit::OutOfMemory;
            } else if is_runner_silent && !stopped {
                exit = Exit::Lost("its runner died".into());
            }
        }
        let cgroup = self.limit.as_ref().and_then(MemoryLimit::as_cgroup);
        let of_containers = self.runner.as_ref().and_then(|runner| runner.peak_memory);
        let peak_memory = of_containers
            .or(overrun)
            .unwrap_or_else(|| self.peak.total(self.usage.peak_memory, cgroup));
        Ending {
            started: self.started,
            ended,
            exit,
            stopped,
            ready,
            usage: Usage { peak_memory, ..self.usage },
            log: self.output.log.span(),
            log_tail: self.output.log.tail(),
        }
    }

    fn address(&self) -> Option<SocketAddr> {
        self.runner.as_ref()?.address
    }

    fn is_ready(&self) -> bool {
        self.runner.as_ref().map_or(self.prober.has_passed(), |runner| runner.ready)
    }

    fn is_undecided(&self) -> bool {
        self.main.is_some() && self.runner.as_ref().is_none_or(|runner| runner.outcome.is_none())
    }

    fn is_cleaning(&self) -> bool {
        self.runner.as_ref().is_some_and(|runner| runner.is_cleaning())
    }

    fn stuck(&self) -> Option<&String> {
        let processes = self.stopping.as_ref().and_then(|stopping| stopping.stuck.as_ref());
        processes.or_else(|| self.runner.as_ref()?.stuck.as_ref())
    }

    /// Begins to stop the attempt's processes, or brings forward the end of a stop that is under
    /// way.
    fn wind_down(&mut self, stop: Stop, now: Instant) {
        let (stop, mains) = match &mut self.runner {
            Some(runner) => (runner.pass_on(stop), &[][..]),
            None => (stop, self.main.as_slice()),
        };
        let end = now + stop.grace.into();
        self.drop_output_at = Some(self.drop_output_at.map_or(end, |earlier| earlier.min(end)));
        self.prober.give_up();
        let rule = self.template.stop_rule;
        self.stopping.get_or_insert_with(|| Stopping::begin(stop, rule, mains, now)).hasten(end);
    }

    fn reap(&mut self, now: Instant) {
        let mut any_ended = false;
        while self.has_processes {
            match sys::reap() {
                Reaped::Child(pid, status, usage) => self.reaped(pid, status, usage, now),
                Reaped::NoneHasEnded => break,
                Reaped::NoChildren => self.has_processes = false,
            }
            any_ended = true;
        }
        // This comes after the reaping, so that a runner that has ended is heard out.
        if let Some(runner) = &mut self.runner {
            runner.listen();
        }
        if !any_ended || self.main.is_some() || !self.has_processes || self.is_cleaning() {
            return;
        }
        self.has_processes = !process::only_outsiders_remain();
        let leftovers =
            Stop { signal: Signal::default(), scope: StopScope::Main, ..self.template.stop };
        let begin = || Stopping::begin(leftovers, self.template.stop_rule, &[], now);
        self.stopping.get_or_insert_with(begin);
    }

    fn reaped(&mut self, pid: Pid, status: ExitStatus, usage: Usage, now: Instant) {
        let is_cleaner = self.runner.as_mut().is_some_and(|runner| runner.reaped(pid, status, now));
        if is_cleaner || self.prober.reaped(pid, status.success(), now) {
            return;
        }
        self.usage.cpu = self.usage.cpu + usage.cpu;
        self.usage.peak_memory = self.usage.peak_memory.max(usage.peak_memory);
        if self.main.take_if(|main| *main == pid).is_some() {
            if !status.success() {
                self.failure.get_or_insert(sys::exit_of(status));
            }
            self.prober.give_up();
        }
    }
}

fn open_log_file(
    path: &Path,
    template: &Template,
    context: &KeeperContext,
) -> Result<LogFile, StartError> {
    // Making the file's folders must not make a working folder whose name was mistyped.
    let workdir = Path::new(&template.workdir);
    let runs_there =
        template.snapshot.is_none() && !matches!(template.work, Work::Pod { contained: true, .. });
    if runs_there
        && path.starts_with(workdir)
        && context.act(|| matches!(workdir.try_exists(), Ok(false)))
    {
        return Err(cannot_start(format!("the working folder {workdir:?} does not exist")).into());
    }
    let what = format!("cannot open its log {path:?}");
    context.open_log_file(path).map_err(|error| match error.kind() {
        // Nothing makes room on a user's own disk, so the attempt would hold its resources for ever.
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            cannot_start(format!("{what}: {error}")).into()
        }
        _ => StartError::io(&what, &error),
    })
}
