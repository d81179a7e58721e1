//! The few system calls that have no safe wrapper. All of the crate's unsafe code is here.

#![allow(unsafe_code)]

mod spawn;

use std::{
    fs, io, mem,
    os::{
        fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Command, ExitStatus},
    ptr,
    time::Instant,
};

use ganger_engine::{Exit, Usage};
use ganger_spec::{Bytes, Span};
use rustix::{
    event::{PollFd, Timespec},
    process::Pid,
};

pub use self::spawn::{Exec, SpawnPhase, spawn};

/// Closes every descriptor but the standard three. Call it before anything is opened.
pub fn close_inherited() -> io::Result<()> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let open: Vec<i32> = fs::read_dir("/proc/self/fd")?.flatten().filter_map(number).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// Returns the child's pid to the parent, and `None` to the child. Only the supervisor, which
/// never starts a thread, may call this.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, the child inherits no lock that another thread holds.
    check(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Signals, received by reading instead of by handlers.
pub struct Signals(OwnedFd);

impl Signals {
    /// Blocks every signal and resets its action, so that a child needs only to unblock them.
    pub fn take_over() -> io::Result<Self> {
        // SAFETY: a zeroed set is valid, and every pointer is to a live local. The kernel reads
        // the zeroed `action`, which is larger than it needs, as the default action.
        unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            check(libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut()))?;
            let action = [0u64; 8];
            for signal in 1..=64 {
                // The C library's wrapper refuses the signals that it keeps for itself.
                libc::syscall(libc::SYS_rt_sigaction, signal, &action, 0usize, 8usize);
            }
            let fd = check(libc::signalfd(-1, &all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(Self(OwnedFd::from_raw_fd(fd)))
        }
    }

    /// Takes the pending signals.
    pub fn drain(&self) -> Signalled {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let mut records = [0; 8 * RECORD];
        let length = rustix::io::read(&self.0, &mut records).unwrap_or(0);
        let has = |signal: i32| {
            records[..length].chunks(RECORD).any(|info| info.starts_with(&signal.to_ne_bytes()))
        };
        Signalled {
            to_stop: has(libc::SIGTERM) || has(libc::SIGURG),
            to_restore: has(libc::SIGHUP),
        }
    }
}

/// What one of Ganger's subprocesses has been told by signals.
pub struct Signalled {
    /// SIGTERM, or the SIGURG with which systemd stops a [`Scope`](ganger_linux::systemd::Scope).
    pub to_stop: bool,
    /// SIGHUP: a keeper's files have been deleted. This is a signal and not an order, since keepers
    /// of any release must hear it without harm.
    pub to_restore: bool,
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Keeps a child from inheriting what [`Signals::take_over`] has blocked.
pub fn unblock_signals(command: &mut Command) {
    // SAFETY: the closure makes one system call, and a zeroed set is the empty one.
    unsafe {
        command.pre_exec(|| {
            check(libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut())).map(drop)
        });
    }
}

/// Makes the child's standard input its controlling terminal, in a session of its own.
pub fn lead_terminal(command: &mut Command) {
    // SAFETY: the closure makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        });
    }
}

/// The outcome of one try to collect a child.
pub enum Reaped {
    Child(Pid, ExitStatus, Usage),
    NoneHasEnded,
    NoChildren,
}

/// Collects one child that has ended, without waiting.
pub fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are to live locals.
    let (pid, used) = unsafe {
        let mut used: libc::rusage = mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut used), used)
    };
    let span = |time: libc::timeval| Span::secs(time.tv_sec as _) + Span::micros(time.tv_usec as _);
    let usage = Usage {
        cpu: span(used.ru_utime) + span(used.ru_stime),
        peak_memory: Bytes(used.ru_maxrss as u64 * 1024),
    };
    match check(pid).map(Pid::from_raw) {
        Ok(Some(pid)) => Reaped::Child(pid, ExitStatus::from_raw(status), usage),
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => Reaped::NoChildren,
        _ => Reaped::NoneHasEnded,
    }
}

/// How an attempt ends whose process had this status.
pub fn exit_of(status: ExitStatus) -> Exit {
    match status.signal() {
        Some(signal) => Exit::Signal(signal as u8),
        None => Exit::Code(status.code().unwrap_or_default() as u8),
    }
}

/// Sleeps until a descriptor is ready or the deadline comes. The sleep may end early.
pub fn wait(fds: &mut [PollFd], deadline: Option<Instant>) {
    let _ = rustix::event::poll(fds, timeout(deadline).as_ref());
}

/// The time left until `deadline`, as `poll` and `epoll` take it.
pub fn timeout(deadline: Option<Instant>) -> Option<Timespec> {
    deadline?.saturating_duration_since(Instant::now()).try_into().ok()
}

fn check(outcome: i32) -> io::Result<i32> {
    if outcome < 0 { Err(io::Error::last_os_error()) } else { Ok(outcome) }
}
