//! The process of a session, on pipes or on a terminal.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
};

use ganger_api::{Data, Opening, SessionOutput, Size};
use rustix::{
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{Winsize, tcsetwinsize},
};

use crate::{sys, variables::SESSION_SOCKET_VARIABLE};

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
