//! The process of a session, on pipes or on a terminal.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use ganger_api::{Data, Opening, SessionOutput, Size};
use rustix::{
    event::{PollFd, PollFlags},
    process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

use crate::{sys, variables::SESSION_SOCKET_VARIABLE};

/// Once the process has exited, the output of what it left running is relayed until there is a
/// silence this long, or for [`LAST_BYTES`].
const LAST_PAUSE: Duration = Duration::from_millis(50);
const LAST_BYTES: usize = 1 << 20;
/// The exit status when the session itself has failed.
pub const OWN_FAILURE: u8 = 125;

/// A descriptor that carries the process's output.
pub struct Outlet {
    pub fd: OwnedFd,
    /// Makes the message that passes its bytes to the client.
    pub message: fn(Data) -> SessionOutput,
}

/// A process that runs, with our ends of its input and output.
pub struct Started {
    pub child: Child,
    pub input: File,
    pub outlets: Vec<Outlet>,
}

/// Starts the process. Without a terminal, and unless `is_relayed`, its output goes where ours
/// does.
pub fn start(words: &[String], opening: &Opening, is_relayed: bool) -> io::Result<Started> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments).env_remove(SESSION_SOCKET_VARIABLE);
    let Some(size) = opening.terminal else { return on_pipes(command, is_relayed) };
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let input = File::from(ours.try_clone()?);
    resize(&input, size);
    command.stdin(theirs.try_clone()?).stdout(theirs.try_clone()?).stderr(theirs);
    if let Some(term) = &opening.term {
        command.env("TERM", term);
    }
    sys::lead_terminal(&mut command);
    let outlets = vec![Outlet { fd: ours, message: SessionOutput::Stdout }];
    Ok(Started { child: command.spawn()?, input, outlets })
}

fn on_pipes(mut command: Command, is_relayed: bool) -> io::Result<Started> {
    let (theirs, ours) = io::pipe()?;
    let output = || if is_relayed { Stdio::piped() } else { Stdio::inherit() };
    let mut child =
        command.stdin(theirs).stdout(output()).stderr(output()).process_group(0).spawn()?;
    let mut outlets: Vec<Outlet> = Vec::new();
    if let Some((stdout, stderr)) = child.stdout.take().zip(child.stderr.take()) {
        outlets.push(Outlet { fd: stdout.into(), message: SessionOutput::Stdout });
        outlets.push(Outlet { fd: stderr.into(), message: SessionOutput::Stderr });
    }
    Ok(Started { child, input: OwnedFd::from(ours).into(), outlets })
}

pub fn resize(terminal: &File, Size { columns, rows }: Size) {
    let _ = tcsetwinsize(
        terminal,
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    );
}

/// The status that a shell gives a command which cannot start, and a line that says why.
pub fn explain_failure(words: &[String], error: &io::Error) -> (u8, String) {
    let program = words.first().map_or("", String::as_str);
    let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    (status, format!("ganger: cannot run {program:?}: {error}\n"))
}

/// Settles the relay's exit status, and returns the one that was settled first. The process's end
/// and the client's leaving each bring the other about, so the first to be seen decides.
pub fn decide_status(status: u8) -> u8 {
    static DECIDED: OnceLock<u8> = OnceLock::new();
    *DECIDED.get_or_init(|| status)
}

/// Gives `deliver` the process's output until that has ended, and returns its status.
pub fn until_exit(
    pid: Pid,
    outlets: &[Outlet],
    deliver: impl Fn(&Outlet, &[u8]) + Sync,
) -> io::Result<u8> {
    let (has_exited, running) = io::pipe()?;
    thread::scope(|scope| {
        for outlet in outlets {
            let carry = || carry(outlet, &has_exited, &deliver);
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, carry) {
                // Output that nobody relays would be lost.
                let _ = kill_process_group(pid, Signal::KILL);
                drop(running);
                return Err(error);
            }
        }
        let status = waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        let code = status?.and_then(|status| {
            status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
        });
        let status = decide_status(code.map_or(OWN_FAILURE, |code| code as u8));
        drop(running);
        Ok(status)
    })
}

/// Passes one outlet's bytes on. `has_exited` becomes readable when the process has
/// ended.
fn carry(outlet: &Outlet, has_exited: &io::PipeReader, deliver: &impl Fn(&Outlet, &[u8])) {
    let mut buffer = vec![0; 32 << 10];
    // How many more bytes are relayed, once the process has exited.
    let mut left: Option<usize> = None;
    while left != Some(0) {
        let mut fds =
            [PollFd::new(&outlet.fd, PollFlags::IN), PollFd::new(has_exited, PollFlags::IN)];
        match left {
            None => sys::wait(&mut fds, None),
            Some(_) => sys::wait(&mut fds[..1], Some(Instant::now() + LAST_PAUSE)),
        }
        let [has_output, is_over] = fds.map(|fd| !fd.revents().is_empty());
        if has_output {
            let Ok(length @ 1..) = rustix::io::read(&outlet.fd, &mut buffer[..]) else { return };
            deliver(outlet, &buffer[..length]);
            left = left.map(|left| left.saturating_sub(length));
        } else if left.is_some() {
            return;
        }
        if is_over && left.is_none() {
            left = Some(LAST_BYTES);
        }
    }
}
