//! The relay: it meets its client, starts the process, and carries bytes both ways.
//!
//! The process of `exec` or `run --stdin` has one client, and ends if that goes. One that has a
//! terminal of its own is served by [`terminal`].

use std::{
    env,
    fs::File,
    io::{self, BufReader, ErrorKind, Write},
    os::unix::net::{UnixListener, UnixStream},
    process::exit,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, session_line};
use rustix::process::{Pid, Signal, kill_process_group};

use super::{
    EXEC, PIPE, TERMINAL,
    child::{self, OWN_FAILURE, decide_status},
    socket_address, terminal,
    wire::{CLIENT_TIMEOUT, accept, connect, next_input},
};
use crate::{sys, variables::SESSION_SOCKET_VARIABLE};

const PROBE_PAUSE: Duration = Duration::from_secs(1);

/// Where output goes.
type Client = Arc<Mutex<UnixStream>>;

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
    let stream = match mode.as_str() {
        TERMINAL => return terminal::serve(UnixListener::bind_addr(&address)?, rest),
        EXEC => connect(&address)?,
        // Input that was piped cannot be taken up again, as nobody knows how much arrived.
        _ => accept(&UnixListener::bind_addr(&address)?, Some(Instant::now() + CLIENT_TIMEOUT))?
            .ok_or_else(|| {
                io::Error::other(format!("no client was attached for {CLIENT_TIMEOUT:?}"))
            })?,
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
            follow(started, lines, &client)?
        }
        Err(error) => {
            let (status, message) = child::explain_failure(&words, &error);
            send(&client, &SessionOutput::Stderr(Data(message.into())));
            status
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
) -> io::Result<u8> {
    let child::Started { child, input, outlets } = started;
    let pid = Pid::from_child(&child);
    let is_relayed = !outlets.is_empty();
    thread::Builder::new().spawn(move || {
        let mut input = Some(input);
        feed(lines, &mut input);
        if is_relayed || input.is_some() {
            let status = decide_status(OWN_FAILURE);
            if status == OWN_FAILURE {
                let _ = writeln!(io::stderr(), "ganger: its input was cut off");
            }
            // The process is never reaped, so the group of its id is still its own. Input that was
            // cut off must not pass for input that has ended.
            let _ = kill_process_group(pid, if is_relayed { Signal::HUP } else { Signal::KILL });

            exit(status.into());
        }
    })?;
    child::until_exit(pid, &outlets, |outlet, bytes| {
        send(client, &(outlet.message)(Data(bytes.into())));
    })
}

/// Passes input on until the client has gone.
fn feed(mut lines: BufReader<UnixStream>, input: &mut Option<File>) {
    while let Some(line) = next_input(&mut lines) {
        match (line, input.as_mut()) {
            (SessionInput::Stdin(Data(bytes)), Some(input)) => drop(input.write_all(&bytes)),
            (SessionInput::Resize(size), Some(input)) => child::resize(input, size),
            (SessionInput::Eof {}, _) => *input = None,
            _ => {}
        }
    }
}
