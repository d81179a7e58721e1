//! The relay: it meets its client, starts the process, and carries bytes both ways.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::unix::net::{SocketAddr, UnixListener, UnixStream},
    process::exit,
    sync::{Arc, Mutex, OnceLock},
    thread,
    time::{Duration, Instant},
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, session_line};
use ganger_linux::peer_uid;
use rustix::{
    event::{PollFd, PollFlags},
    process::{Pid, Signal, WaitId, WaitIdOptions, geteuid, kill_process_group, waitid},
};

use super::{EXEC, PIPE, child, socket_address};
use crate::{sys, variables::SESSION_SOCKET_VARIABLE};

/// How long a task waits for its client to come, or to come back.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_LINE: u64 = 1 << 20;
/// Once the process has exited, the output of what it left running is relayed until there is a
/// silence this long, or for [`LAST_BYTES`].
const LAST_PAUSE: Duration = Duration::from_millis(50);
const LAST_BYTES: usize = 1 << 20;
/// The exit status when the session itself has failed.
const OWN_FAILURE: u8 = 125;

/// Where output goes. Output is dropped while there is no client.
type Client = Arc<Mutex<UnixStream>>;

/// Settles the relay's exit status, and returns the one that was settled first. The process's end
/// and the client's leaving each bring the other about, so the first to be seen decides.
fn decide_status(status: u8) -> u8 {
    static DECIDED: OnceLock<u8> = OnceLock::new();
    *DECIDED.get_or_init(|| status)
}

pub fn relay_main() -> ! {
    let status = serve().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "ganger: {error}");
        OWN_FAILURE
    });
    exit(status.into())
}

fn serve() -> io::Result<u8> {
    let words: Vec<_> = env::args().skip(2).collect();
    let (mode, rest) = words.split_first().ok_or(ErrorKind::InvalidInput)?;
    let address = socket_address(&env::var(SESSION_SOCKET_VARIABLE).map_err(io::Error::other)?)?;
    let mut listener = if mode == EXEC { None } else { Some(UnixListener::bind_addr(&address)?) };
    let stream = match &listener {
        Some(listener) => accept(listener)?,
        None => connect(&address)?,
    };
    let client = Arc::new(Mutex::new(stream.try_clone()?));
    let mut lines = BufReader::new(stream);
    let Some(SessionInput::Open(mut opening)) = next_input(&mut lines) else {
        return Err(io::Error::other("its client left before it began"));
    };
    if mode == PIPE {
        opening.terminal = None;
    }
    let words = if mode == EXEC { enter(rest, &opening) } else { rest.to_vec() };
    let status = match child::start(&words, &opening, mode != PIPE) {
        Ok(started) => {
            if mode == EXEC {
                hang_up_once_unheard(Pid::from_child(&started.child), Arc::clone(&client))?;
            } else {
                // A stop reaches the task by itself, and we must last through its grace.
                sys::Signals::take_over()?;
            }
            // Input that was piped cannot be taken up again, as nobody knows how much arrived.
            if mode == PIPE {
                listener = None;
            }
            follow(started, lines, &client, listener)?
        }
        Err(error) => {
            let program = words.first().map_or("", String::as_str);
            let message = format!("ganger: cannot run {program:?}: {error}\n");
            send(&client, &SessionOutput::Stderr(Data(message.into())));
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        }
    };
    send(&client, &SessionOutput::Exit(status));
    Ok(status)
}

/// The command to run. `container` has a runtime and a container's id, or nothing.
fn enter(container: &[String], opening: &Opening) -> Vec<String> {
    let [runtime, id] = container else { return opening.command.clone() };
    let mut words = vec![runtime.clone(), "exec".into(), "--interactive".into()];
    if opening.terminal.is_some() {
        words.push("--tty".into());
    }
    [words, vec![id.clone()], opening.command.clone()].concat()
}

/// Whether the peer is root or this account, as a server is.
fn is_trusted(stream: &UnixStream) -> bool {
    peer_uid(stream).is_some_and(|uid| uid == 0 || uid == geteuid().as_raw())
}

fn connect(address: &SocketAddr) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(address)?;
    if is_trusted(&stream) { Ok(stream) } else { Err(ErrorKind::PermissionDenied.into()) }
}

fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    let deadline = Instant::now() + CLIENT_TIMEOUT;
    listener.set_nonblocking(true)?;
    while Instant::now() < deadline {
        sys::wait(&mut [PollFd::new(listener, PollFlags::IN)], Some(deadline));
        if let Ok((stream, _)) = listener.accept()
            && is_trusted(&stream)
        {
            return Ok(stream);
        }
    }
    Err(io::Error::other(format!("no client was attached for {CLIENT_TIMEOUT:?}")))
}

/// Returns `None` when the client has gone, or has sent something that cannot be read.
fn next_input(lines: &mut BufReader<UnixStream>) -> Option<SessionInput> {
    loop {
        let mut line = Vec::new();
        lines.take(LONGEST_LINE).read_until(b'\n', &mut line).ok()?;
        match serde_json::from_slice(&line) {
            Ok(input) => return Some(input),
            // A client of a later release may say more.
            Err(_) if is_of_unknown_kind(&line) => {}
            Err(_) => return None,
        }
    }
}

fn is_of_unknown_kind(line: &[u8]) -> bool {
    let object = serde_json::from_slice::<serde_json::Map<_, _>>(line);
    // Input that cannot be read must not be left out unnoticed.
    object.is_ok_and(|object| !object.contains_key("stdin"))
}

/// Returns whether there was a client to send it to.
fn send(client: &Client, output: &SessionOutput) -> bool {
    client.lock().is_ok_and(|mut stream| stream.write_all(&session_line(output)).is_ok())
}

/// Ends the process when the client has gone. Behind input that the process does not read, only a
/// write shows that.
fn hang_up_once_unheard(process: Pid, client: Client) -> io::Result<()> {
    let probe = move || {
        while send(&client, &SessionOutput::Stdout(Data(Vec::new()))) {
            thread::sleep(PROBE_PAUSE);
        }
        let status = decide_status(OWN_FAILURE);
        let _ = kill_process_group(process, Signal::HUP);
        exit(status.into())
    };
    thread::Builder::new().spawn(probe).map(drop)
}

/// Carries input and output until the process has ended, and returns its status.
fn follow(
    started: child::Started,
    lines: BufReader<UnixStream>,
    client: &Client,
    listener: Option<UnixListener>,
) -> io::Result<u8> {
    let child::Started { child, input, outlets } = started;
    let pid = Pid::from_child(&child);
    let is_relayed = !outlets.is_empty();
    let feeder = Arc::clone(client);
    thread::Builder::new().spawn(move || {
        let mut input = Some(input);
        let cause = feed(lines, &mut input, &feeder, listener.as_ref());
        if is_relayed || input.is_some() {
            let status = decide_status(OWN_FAILURE);
            if status == OWN_FAILURE {
                let _ = writeln!(io::stderr(), "ganger: {cause}");
            }
            // The process is never reaped, so the group of its id is still its own. Input that was
            // cut off must not pass for input that has ended.
            let _ = kill_process_group(pid, if is_relayed { Signal::HUP } else { Signal::KILL });

            exit(status.into());
        }
    })?;
    let (has_exited, running) = io::pipe()?;
    thread::scope(|scope| {
        for outlet in &outlets {
            let relay = || relay(outlet, &has_exited, client);
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, relay) {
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

/// Passes input on until there is no client any more, and returns the cause.
fn feed(
    mut lines: BufReader<UnixStream>,
    input: &mut Option<File>,
    client: &Client,
    listener: Option<&UnixListener>,
) -> io::Error {
    loop {
        match (next_input(&mut lines), input.as_mut()) {
            (Some(SessionInput::Stdin(Data(bytes))), Some(input)) => drop(input.write_all(&bytes)),
            (
                Some(
                    SessionInput::Resize(size)
                    | SessionInput::Open(Opening { terminal: Some(size), .. }),
                ),
                Some(input),
            ) => {
                child::resize(input, size);
            }
            (Some(SessionInput::Eof {}), _) => *input = None,
            (Some(_), _) => {}
            (None, _) => {
                let Some(listener) = listener else {
                    return io::Error::other("its input was cut off");
                };
                match accept(listener).and_then(|stream| Ok((stream.try_clone()?, stream))) {
                    Ok((writer, reader)) => {
                        if let Ok(mut stream) = client.lock() {
                            *stream = writer;
                        }
                        lines = BufReader::new(reader);
                    }
                    Err(cause) => return cause,
                }
            }
        }
    }
}

/// Passes one outlet's bytes to the client. `has_exited` becomes readable when the process has
/// ended.
fn relay(outlet: &child::Outlet, has_exited: &io::PipeReader, client: &Client) {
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
            send(client, &(outlet.message)(Data(buffer[..length].into())));
            left = left.map(|left| left.saturating_sub(length));
        } else if left.is_some() {
            return;
        }
        if is_over && left.is_none() {
            left = Some(LAST_BYTES);
        }
    }
}
