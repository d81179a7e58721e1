//! Child processes, and signals to and from this one.

use std::{
    future, io,
    os::unix::process::CommandExt,
    process::{self, Child, Command},
    task::Poll,
};

use rustix::process::{
    Pid, Resource, Rlimit, WaitId, WaitIdOptions, kill_process, kill_process_group, setrlimit,
    test_kill_process_group, waitid,
};
use tokio::signal::unix::{self, SignalKind};

use crate::values::{Signal, Status};

/// A child, which is reaped only when this is dropped. Until then nothing else can have its id, or
/// its process group's, so a signal cannot go astray.
pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    /// Starts a child as the leader of a process group.
    pub fn spawn_group(command: &mut Command) -> io::Result<Self> {
        Self::spawn(command.process_group(0))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    /// How it has ended, if it has. SIGCHLD says when to ask again.
    pub fn status(&self) -> Option<Status> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let ending = waitid(WaitId::Pid(self.pid()), options).ok()??;
        match ending.terminating_signal() {
            Some(signal) => Some(Status::Killed(Signal(signal))),
            None => ending.exit_status().map(|code| Status::Exited(code as u8)),
        }
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process(self.pid(), to_rustix(signal));
    }

    pub fn signal_group(&self, signal: Signal) {
        let _ = kill_process_group(self.pid(), to_rustix(signal));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.try_wait();
    }
}

/// Whether any process is left in the group that this one led. It must have been reaped.
pub fn group_lives(leader: Pid) -> bool {
    test_kill_process_group(leader).is_ok()
}

#[expect(unsafe_code, reason = "the safe constructor refuses real-time signals")]
fn to_rustix(Signal(number): Signal) -> rustix::process::Signal {
    // SAFETY: the number is not zero, and the signal is only sent to other processes, so it cannot
    // disturb this one's C library.
    unsafe { rustix::process::Signal::from_raw_unchecked(number.max(1)) }
}

/// Has the command's process killed when this one ends, however that happens.
#[expect(unsafe_code, reason = "the standard library has no such option")]
pub fn tie_to_this_process(command: &mut Command) {
    let set =
        || rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(set()?)) };
}

/// Ends this process in the way that another has ended.
#[expect(unsafe_code, reason = "no wrapper restores a signal's default action")]
pub fn end_like(status: Status) -> ! {
    if let Status::Killed(Signal(signal)) = status {
        // The other process has left any core that is worth having.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        // SAFETY: neither call takes a pointer, and no handler of ours is needed any more.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    process::exit(status.code().into())
}

/// Signals that no longer have their default action, from now until this process ends.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let catch = |signal: &Signal| Ok((*signal, unix::signal(SignalKind::from_raw(signal.0))?));
        signals.iter().map(catch).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        future::poll_fn(|context| {
            for (signal, stream) in &mut self.0 {
                if stream.poll_recv(context).is_ready() {
                    return Poll::Ready(*signal);
                }
            }
            Poll::Pending
        })
        .await
    }
}

/// Returns at the deadline, or never if there is none.
pub async fn until(deadline: Option<tokio::time::Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => future::pending().await,
    }
}
