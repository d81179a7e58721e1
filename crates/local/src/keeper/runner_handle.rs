//! The keeper's side of an attempt that has a runner: talking to it, and cleaning up after it.

use std::{
    mem,
    net::SocketAddr,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    process::ExitStatus,
    time::Instant,
};

use ganger_engine::{Obstacle, Stop};
use ganger_spec::{Bytes, Span, StopScope};
use rustix::process::Pid;

use super::context::KeeperContext;
use crate::{
    child::{SpawnOptions, StartError},
    cleanup::{CLEAN_UP_RETRY, cleaner_words, describe_stuck},
    keeper_id::KeeperId,
    protocol::{
        Assignment, Channel, Launch, Outcome, RUNNER_ARG, Received, RunnerEvent, RunnerOrder,
    },
    session::ExecTarget,
};

/// How long past `grace` a runner may take to have its containers killed, and keep outputs.
const RUNTIME_ALLOWANCE: Span = Span::secs(10);

/// How far an attempt is on the way to its first process.
#[derive(Debug, Clone, PartialEq)]
pub enum Startup {
    Preparing,
    HeldUp(Obstacle),
    Started,
}

/// The keeper's connection to a pod's runner, with what the runner has said so far. When the pod's
/// processes are gone, this starts cleaners until one succeeds.
pub struct RunnerHandle {
    keeper: KeeperId,
    /// `None` once the runner has closed it.
    channel: Option<Channel>,
    lingers: bool,
    /// The shortest grace that the runner has been told of.
    told: Option<Span>,
    pub startup: Startup,
    pub address: Option<SocketAddr>,
    pub ready: bool,
    pub exec_target: Option<Box<ExecTarget>>,
    pub outcome: Option<Outcome>,
    /// The peak of the pod's containers. What the keeper itself could measure is the runtime's.
    pub peak_memory: Option<Bytes>,
    cleaner: Option<Pid>,
    retry_at: Option<Instant>,
    /// What could not be cleaned up.
    pub stuck: Option<String>,
}

impl RunnerHandle {
    /// Starts the runner.
    pub fn begin(
        spec: &str,
        lingers: bool,
        launch: &mut Launch,
        context: &KeeperContext,
        options: SpawnOptions,
    ) -> Result<(Pid, Self), StartError> {
        let ends = UnixStream::pair().and_then(|(ours, theirs)| Ok((Channel::new(ours)?, theirs)));
        let (mut channel, theirs) =
            ends.map_err(|error| StartError::io("cannot make a socket", &error))?;
        channel.send(&RunnerOrder::Run(Box::new(Assignment {
            spec: spec.into(),
            identity: *launch.identity.take().expect("a start for a runner has one"),
            number: launch.number,
            env: mem::take(&mut launch.env),
            keeper: context.keeper,
            dirs: context.task_dirs().clone(),
        })));
        channel.flush();
        let options = SpawnOptions { input: Some(theirs.as_fd()), ..options };
        let pid = context.spawn_subprocess(vec![RUNNER_ARG.into()], options)?;
        let runner = Self {
            keeper: context.keeper,
            channel: Some(channel),
            lingers,
            told: None,
            startup: Startup::Preparing,
            address: None,
            ready: false,
            exec_target: None,
            outcome: None,
            peak_memory: None,
            cleaner: None,
            retry_at: None,
            stuck: None,
        };
        Ok((pid, runner))
    }

    pub fn channel(&self) -> Option<&Channel> {
        self.channel.as_ref()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.retry_at
    }

    /// Takes in what the runner has sent.
    pub fn listen(&mut self) {
        let Some(channel) = &mut self.channel else { return };
        channel.flush();
        let Received { messages, is_open } = channel.receive();
        for event in messages {
            match event {
                RunnerEvent::Address(address) => self.address = Some(address),
                RunnerEvent::HeldUp(_) if self.startup == Startup::Started => {}
                RunnerEvent::HeldUp(obstacle) => {
                    self.startup = Startup::HeldUp(obstacle);
                }
                RunnerEvent::Started => self.startup = Startup::Started,
                RunnerEvent::PeakMemory(peak) => self.peak_memory = Some(peak),
                RunnerEvent::Ready => self.ready = true,
                RunnerEvent::ExecTarget(exec_target) => self.exec_target = Some(exec_target),
                RunnerEvent::Decided(outcome) => self.outcome = Some(outcome),
            }
        }
        if !is_open {
            self.channel = None;
        }
    }

    /// Has the runner stop its processes. Returns what is left for the keeper to enforce.
    pub fn pass_on(&mut self, stop: Stop) -> Stop {
        if let Some(channel) = &mut self.channel
            && self.told.is_none_or(|told| stop.grace < told)
        {
            self.told = Some(stop.grace);
            channel.send(&RunnerOrder::Stop(stop));
            channel.flush();
        }
        let allowance = if self.lingers { RUNTIME_ALLOWANCE } else { Span::ZERO };
        Stop { scope: StopScope::Main, grace: stop.grace + allowance, ..stop }
    }

    pub fn needs_cleaning(&self, context: &KeeperContext) -> bool {
        context.act(|| context.task_dirs().record(self.keeper).exists())
    }

    pub fn is_cleaning(&self) -> bool {
        self.cleaner.is_some()
    }

    /// Starts a cleaner unless one has just failed, and says whether it did.
    pub fn clean_if_due(
        &mut self,
        context: &KeeperContext,
        log: [BorrowedFd; 2],
        now: Instant,
    ) -> bool {
        if self.retry_at.is_some_and(|at| now < at) {
            return false;
        }
        // Only the first failure is worth a place in the log.
        let output = if self.stuck.is_none() { Some(log) } else { None };
        let options = SpawnOptions { output, ..SpawnOptions::default() };
        let words = cleaner_words(context.task_dirs(), self.keeper);
        self.cleaner = context.spawn_subprocess(words, options).ok();
        self.retry_at = if self.is_cleaning() { None } else { Some(now + CLEAN_UP_RETRY) };
        self.is_cleaning()
    }

    /// Says whether the child that was reaped is the cleaner.
    pub fn reaped(&mut self, child: Pid, status: ExitStatus, now: Instant) -> bool {
        let is_cleaner = self.cleaner.take_if(|cleaner| *cleaner == child).is_some();
        if is_cleaner && !status.success() {
            self.retry_at = Some(now + CLEAN_UP_RETRY);
            self.stuck = Some(describe_stuck(self.keeper));
        }
        is_cleaner
    }
}
