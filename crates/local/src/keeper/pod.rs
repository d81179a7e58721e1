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

use super::{command::Wiring, home::Home};
use crate::{
    launch::Launch,
    pod::{self, Assignment, Directive, News, Outcome},
    protocol::{Channel, KeeperId},
    session::Entrance,
    start_error::{self, StartError},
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

pub struct Pod {
    keeper: KeeperId,
    /// `None` once the runner has closed it.
    channel: Option<Channel>,
    lingers: bool,
    /// The shortest grace that the runner has been told of.
    told: Option<Span>,
    pub startup: Startup,
    pub address: Option<SocketAddr>,
    pub ready: bool,
    pub entrance: Option<Box<Entrance>>,
    pub outcome: Option<Outcome>,
    /// Of its containers. What the keeper itself could measure is the runtime's.
    pub peak_memory: Option<Bytes>,
    cleaner: Option<Pid>,
    retry_at: Option<Instant>,
    /// What could not be cleaned up.
    pub stuck: Option<String>,
}

impl Pod {
    /// Starts the runner.
    pub fn begin(
        blueprint: &str,
        lingers: bool,
        launch: &mut Launch,
        home: &Home,
        wiring: Wiring,
    ) -> Result<(Pid, Self), StartError> {
        let ends = UnixStream::pair().and_then(|(ours, theirs)| Ok((Channel::new(ours)?, theirs)));
        let (mut channel, theirs) =
            ends.map_err(|error| StartError::io("cannot make a socket", &error))?;
        channel.send(&Directive::Run(Box::new(Assignment {
            blueprint: blueprint.into(),
            identity: *launch.identity.take().expect("a start for a runner has one"),
            number: launch.number,
            env: mem::take(&mut launch.env),
            keeper: home.keeper,
            places: home.task_places().clone(),
        })));
        channel.flush();
        let wiring = Wiring { input: Some(theirs.as_fd()), ..wiring };
        let runner = home.spawn_helper(vec![pod::RUNNER_ARG.into()], wiring)?;
        let pod = Self {
            keeper: home.keeper,
            channel: Some(channel),
            lingers,
            told: None,
            startup: Startup::Preparing,
            address: None,
            ready: false,
            entrance: None,
            outcome: None,
            peak_memory: None,
            cleaner: None,
            retry_at: None,
            stuck: None,
        };
        Ok((runner, pod))
    }

    pub fn channel(&self) -> Option<&Channel> {
        self.channel.as_ref()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.retry_at
    }

    pub fn listen(&mut self) {
        let Some(channel) = &mut self.channel else { return };
        channel.flush();
        let (all, open) = channel.receive();
        for news in all {
            match news {
                News::Address(address) => self.address = Some(address),
                News::HeldUp(_) if self.startup == Startup::Started => {}
                News::HeldUp(obstacle) => {
                    self.startup = Startup::HeldUp(start_error::bounded(obstacle));
                }
                News::Started => self.startup = Startup::Started,
                News::PeakMemory(peak) => self.peak_memory = Some(peak),
                News::Ready => self.ready = true,
                News::Entrance(entrance) => self.entrance = Some(entrance),
                News::Decided(outcome) => self.outcome = Some(outcome.bounded()),
            }
        }
        self.channel.take_if(|_| !open);
    }

    /// Has the runner stop its processes. Returns what is left for the keeper to enforce.
    pub fn pass_on(&mut self, stop: Stop) -> Stop {
        if let Some(channel) = &mut self.channel
            && self.told.is_none_or(|told| stop.grace < told)
        {
            self.told = Some(stop.grace);
            channel.send(&Directive::Stop(stop));
            channel.flush();
        }
        let allowance = if self.lingers { RUNTIME_ALLOWANCE } else { Span::ZERO };
        Stop { scope: StopScope::Main, grace: stop.grace + allowance, ..stop }
    }

    pub fn needs_cleaning(&self, home: &Home) -> bool {
        home.act(|| home.task_places().record(self.keeper).exists())
    }

    pub fn is_cleaning(&self) -> bool {
        self.cleaner.is_some()
    }

    /// Says whether it started a cleaner.
    pub fn clean_if_due(&mut self, home: &Home, log: [BorrowedFd; 2], now: Instant) -> bool {
        if self.retry_at.is_some_and(|at| now < at) {
            return false;
        }
        // Only the first failure is worth a place in the log.
        let wiring = Wiring { output: self.stuck.is_none().then_some(log), ..Wiring::default() };
        let words = pod::cleaner_words(home.task_places(), self.keeper);
        self.cleaner = home.spawn_helper(words, wiring).ok();
        self.retry_at = self.cleaner.is_none().then_some(now + pod::CLEAN_UP_RETRY);
        self.is_cleaning()
    }

    /// Says whether the child that was reaped is the cleaner.
    pub fn reaped(&mut self, child: Pid, status: ExitStatus, now: Instant) -> bool {
        let is_cleaner = self.cleaner.take_if(|cleaner| *cleaner == child).is_some();
        if is_cleaner && !status.success() {
            self.retry_at = Some(now + pod::CLEAN_UP_RETRY);
            self.stuck = Some(pod::describe_stuck(self.keeper));
        }
        is_cleaner
    }
}
