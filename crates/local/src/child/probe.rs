//! Trying a probe, either once or until it passes.

use std::{
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    io::Errno,
    pipe::{PipeFlags, pipe_with},
    process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group},
};
use serde::{Deserialize, Serialize};
use ureq::unversioned::{
    resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
    transport::{DefaultConnector, NextTimeout, time},
};

use super::{
    command::{ExecEnv, Program},
    start_error::StartError,
};
use crate::process;

pub const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
pub const NETWORK_TIMEOUT: Duration = Duration::from_secs(5);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

/// What a readiness or liveness probe tries.
#[derive(Debug, Serialize, Deserialize)]
pub enum Check {
    Tcp(u16),
    Http(String),
    Run(Program),
}

/// A check, with the variables and the folder that its command runs with.
pub struct ProbeCommand {
    pub check: Check,
    pub exec_env: ExecEnv,
}

/// Tries a [`Check`] without ever blocking. Its owner waits on [`Self::watched`] until
/// [`Self::deadline`], calls [`Self::poll`], and passes on the children that it reaps.
pub struct Prober {
    state: State,
    pause: Duration,
    /// How long the try may take, if there is to be only one.
    only_try: Option<Duration>,
}

enum State {
    Paused {
        until: Instant,
    },
    /// A thread writes a byte to this pipe if it passes, and closes it either way.
    Connecting(OwnedFd),
    Running {
        pid: Pid,
        kill_at: Option<Instant>,
    },
    Passed,
    Failed,
    Off,
}

impl Prober {
    /// A prober that tries nothing, and never passes.
    pub fn off() -> Self {
        Self { state: State::Off, pause: FIRST_PAUSE, only_try: None }
    }

    /// A prober that tries again and again, with growing pauses.
    pub fn until_it_passes(now: Instant) -> Self {
        let mut prober = Self::off();
        prober.schedule_try(now);
        prober
    }

    /// A prober that makes one try, at the given time.
    pub fn once(at: Instant, timeout: Duration) -> Self {
        Self { state: State::Paused { until: at }, only_try: Some(timeout), ..Self::off() }
    }

    /// Whether the only try has passed, or `None` while it is not over.
    pub fn take_result(&mut self) -> Option<bool> {
        let passed = match self.state {
            State::Passed => true,
            State::Failed => false,
            _ => return None,
        };
        self.state = State::Off;
        Some(passed)
    }

    fn schedule_try(&mut self, now: Instant) {
        self.state = State::Paused { until: now + self.pause };
        self.pause = (self.pause * 3 / 2).min(LONGEST_PAUSE);
    }

    pub fn has_passed(&self) -> bool {
        matches!(self.state, State::Passed)
    }

    pub fn watched(&self) -> Option<BorrowedFd<'_>> {
        match &self.state {
            State::Connecting(pipe) => Some(pipe.as_fd()),
            _ => None,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Paused { until } => Some(until),
            State::Running { kill_at, .. } => kill_at,
            _ => None,
        }
    }

    /// Starts, concludes or kills a try, as is due.
    pub fn poll(
        &mut self,
        check: &Check,
        now: Instant,
        spawn: impl Fn(&Program) -> Result<Pid, StartError>,
    ) {
        match &mut self.state {
            State::Paused { until } if *until <= now => {
                match try_once(check, self.only_try, now, spawn) {
                    Ok(state) => self.state = state,
                    // A try that was never made says nothing of the task's health.
                    Err(StartError::Shortage(_)) => self.schedule_try(now),
                    Err(StartError::Failed(_)) => self.conclude(false, now),
                }
            }
            State::Connecting(pipe) => match rustix::io::read(pipe, &mut [0]) {
                Err(Errno::AGAIN) => {}
                outcome => self.conclude(outcome == Ok(1), now),
            },
            State::Running { pid, kill_at } if kill_at.is_some_and(|at| at <= now) => {
                *kill_at = None;
                kill(*pid);
            }
            _ => {}
        }
    }

    /// Says whether the child that was reaped is the probe's.
    pub fn reaped(&mut self, child: Pid, passed: bool, now: Instant) -> bool {
        if !matches!(self.state, State::Running { pid, .. } if pid == child) {
            return false;
        }
        if test_kill_process_group(child).is_ok() {
            for left in process::descendants(|stat| stat.group == Some(child)) {
                left.process.signal(Signal::KILL);
            }
        }
        self.conclude(passed, now);
        true
    }

    /// Stops trying, since a task that is on its way out does not become ready.
    pub fn give_up(&mut self) {
        match self.state {
            State::Passed => return,
            State::Running { pid, .. } => kill(pid),
            _ => {}
        }
        self.state = State::Off;
    }

    fn conclude(&mut self, passed: bool, now: Instant) {
        if passed {
            self.state = State::Passed;
        } else if self.only_try.is_some() {
            self.state = State::Failed;
        } else {
            self.schedule_try(now);
        }
    }
}

/// Kills a child that has not been reaped, and its group.
fn kill(child: Pid) {
    let _ = kill_process_group(child, Signal::KILL);
    let _ = kill_process(child, Signal::KILL);
}

fn try_once(
    check: &Check,
    timeout: Option<Duration>,
    now: Instant,
    spawn: impl Fn(&Program) -> Result<Pid, StartError>,
) -> Result<State, StartError> {
    let network_timeout = timeout.unwrap_or(NETWORK_TIMEOUT);
    match check {
        &Check::Tcp(port) => on_thread(move || accepts(&LOOPBACK, port, network_timeout)),
        Check::Http(url) => {
            let url = url.clone();
            on_thread(move || answers(&url, network_timeout))
        }
        Check::Run(program) => Ok(State::Running {
            pid: spawn(program)?,
            kill_at: Some(now + timeout.unwrap_or(COMMAND_TIMEOUT)),
        }),
    }
}

fn on_thread(passes: impl FnOnce() -> bool + Send + 'static) -> Result<State, StartError> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
        .map_err(|error| StartError::io("cannot make a pipe", &error.into()))?;
    let mut writer = io::PipeWriter::from(writer);
    thread::Builder::new()
        .spawn(move || passes() && writer.write_all(&[1]).is_ok())
        .map_err(|error| StartError::io("cannot make a thread", &error))?;
    Ok(State::Connecting(reader))
}

/// Whether any of `hosts` accepts a connection at `port`.
pub fn accepts(hosts: &[IpAddr], port: u16, timeout: Duration) -> bool {
    hosts.iter().any(|&host| {
        let address = (host, port).into();
        // With nobody listening, the kernel can pick that very port for our end and join the two.
        TcpStream::connect_timeout(&address, timeout)
            .is_ok_and(|stream| stream.local_addr().is_ok_and(|ours| ours != address))
    })
}

/// Whether a GET request gets a success or a redirect.
pub fn answers(url: &str, timeout: Duration) -> bool {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .timeout_global(Some(timeout))
        .build();
    let agent = ureq::Agent::with_parts(config, DefaultConnector::default(), SameThreadResolver);
    let reply = agent.get(url).call();
    reply.is_ok_and(|reply| (200..400).contains(&reply.status().as_u16()))
}

/// ureq's resolver keeps a timeout with a thread, and panics if it cannot make one. This one
/// leaves the timeout to the system's resolver.
#[derive(Debug)]
struct SameThreadResolver;

impl Resolver for SameThreadResolver {
    fn resolve(
        &self,
        uri: &ureq::http::Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let never = NextTimeout { after: time::Duration::NotHappening, ..timeout };
        DefaultResolver::default().resolve(uri, config, never)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::child::cannot_start;

    #[test]
    fn a_try_that_a_shortage_prevents_is_put_off_and_does_not_fail() {
        let check = Check::Run(Program::Exact(Vec::new()));
        let now = Instant::now();
        let mut prober = Prober::once(now, Duration::from_secs(1));
        prober.poll(&check, now, |_| Err(StartError::io("cannot fork", &Errno::AGAIN.into())));
        assert_eq!(prober.take_result(), None);
        let later = prober.deadline().unwrap();
        prober.poll(&check, later, |_| Err(cannot_start("it is missing".into()).into()));
        assert_eq!(prober.take_result(), Some(false));
    }
}
