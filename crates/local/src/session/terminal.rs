//! The relay of a task that has a terminal. The terminal outlasts its clients, which come and go.
//!
//! One client is attached at a time, and a new one takes the place of the one before. A client
//! whose connection has broken comes back under the same id. If it has been replaced meanwhile, it
//! is told so, or the two would replace each other for ever.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufReader, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, Size, session_line};
use rustix::process::Pid;

use super::{
    child,
    history::History,
    wire::{CLIENT_TIMEOUT, accept, next_input},
};
use crate::sys;

const DEFAULT_SIZE: Size = Size { columns: 80, rows: 24 };
const REPLACED_REMEMBERED: usize = 64;
const BYTES_PER_MESSAGE: usize = 32 << 10;
/// Time for a program to notice that its terminal has changed size.
const REDRAW_PAUSE: Duration = Duration::from_millis(50);

/// Runs the command on a terminal, and returns its status. It waits a while for its first client,
/// whose size and `TERM` it takes, and then starts without one.
pub fn serve(listener: UnixListener, words: &[String]) -> io::Result<u8> {
    let mut clients = Clients { listener, latest: None, replaced: VecDeque::new() };
    let first = clients.next(Some(Instant::now() + CLIENT_TIMEOUT))?;
    let screen = Screen::default();
    let mut opening = Opening::default();
    if let Some(client) = &first {
        screen.attach(client)?;
        opening = client.opening.clone();
    }
    opening.terminal.get_or_insert(DEFAULT_SIZE);
    let status = match child::start(words, &opening, true) {
        Ok(child::Started { child, input, outlets }) => {
            // A stop reaches the task by itself, and we must last through its grace.
            sys::Signals::take_over()?;
            let keyboard = Arc::new(input);
            if let Some(client) = first {
                let keyboard = Arc::clone(&keyboard);
                thread::Builder::new().spawn(move || client.type_on(&keyboard))?;
            }
            let shared = screen.clone();
            thread::Builder::new().spawn(move || clients.serve(&shared, &keyboard))?;
            child::until_exit(Pid::from_child(&child), &outlets, |_, bytes| screen.show(bytes))?
        }
        Err(error) => {
            let (status, message) = child::explain_failure(words, &error);
            screen.show(message.replace('\n', "\r\n").as_bytes());
            status
        }
    };
    screen.close(status);
    Ok(status)
}

/// A client that has connected, and has sent its first line.
struct Client {
    lines: BufReader<UnixStream>,
    opening: Opening,
    /// It was the last to be attached, and so has seen all but the latest output.
    is_returning: bool,
}

impl Client {
    /// Passes the client's input to the terminal until it has gone.
    fn type_on(mut self, mut keyboard: &File) {
        while let Some(input) = next_input(&mut self.lines) {
            match input {
                SessionInput::Stdin(Data(bytes)) => drop(keyboard.write_all(&bytes)),
                SessionInput::Resize(size) => child::resize(keyboard, size),
                SessionInput::Detach {} => break,
                SessionInput::Open(_) | SessionInput::Eof {} => {}
            }
        }
        let _ = self.lines.get_ref().shutdown(Shutdown::Both);
    }

    /// Gives the terminal the client's size. A program that fills the screen redraws it only if
    /// the size changes.
    fn fit(&self, keyboard: &File) {
        let Some(size) = self.opening.terminal else { return };
        if !self.is_returning {
            child::resize(keyboard, Size { rows: size.rows.saturating_add(1), ..size });
            thread::sleep(REDRAW_PAUSE);
        }
        child::resize(keyboard, size);
    }
}

/// Decides which client is attached. It never waits for the [`Screen`], where a client that has
/// stopped reading can hold output up for a while.
struct Clients {
    listener: UnixListener,
    /// The id and the connection of the client that came last.
    latest: Option<(Option<u32>, UnixStream)>,
    replaced: VecDeque<u32>,
}

impl Clients {
    fn serve(mut self, screen: &Screen, keyboard: &Arc<File>) {
        while let Ok(Some(client)) = self.next(None) {
            let (screen, keyboard) = (screen.clone(), Arc::clone(keyboard));
            // A client that gets no thread finds its connection closed, and tries again.
            let started = thread::Builder::new().spawn(move || {
                if screen.attach(&client).is_ok() {
                    client.fit(&keyboard);
                    client.type_on(&keyboard);
                } else {
                    let _ = client.lines.get_ref().shutdown(Shutdown::Both);
                }
            });
            if started.is_err() {
                self.disconnect_latest();
            }
        }
    }

    /// Waits for a client that may attach, and disconnects the one before. `None` at the deadline.
    fn next(&mut self, deadline: Option<Instant>) -> io::Result<Option<Client>> {
        while let Some(stream) = accept(&self.listener, deadline)? {
            if let Ok(Some(client)) = self.admit(stream) {
                return Ok(Some(client));
            }
        }
        Ok(None)
    }

    fn admit(&mut self, mut stream: UnixStream) -> io::Result<Option<Client>> {
        let mut lines = BufReader::new(stream.try_clone()?);
        stream.set_read_timeout(Some(CLIENT_TIMEOUT))?;
        let Some(SessionInput::Open(opening)) = next_input(&mut lines) else { return Ok(None) };
        stream.set_read_timeout(None)?;
        // A client behind a dead ssh connection stops reading, and must not stop the command.
        stream.set_write_timeout(Some(CLIENT_TIMEOUT))?;
        let id = opening.client;
        if id.is_some_and(|id| self.replaced.contains(&id)) {
            stream.write_all(&session_line(&SessionOutput::Replaced {}))?;
            return Ok(None);
        }
        self.disconnect_latest();
        let previous = self.latest.replace((id, stream)).and_then(|(previous, _)| previous);
        let is_returning = id.is_some() && id == previous;
        if !is_returning && let Some(previous) = previous {
            self.replaced.push_front(previous);
            self.replaced.truncate(REPLACED_REMEMBERED);
        }
        Ok(Some(Client { lines, opening, is_returning }))
    }

    fn disconnect_latest(&self) {
        if let Some((_, stream)) = &self.latest {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

/// Where the terminal's output goes: to its history, and to the client if there is one.
#[derive(Clone, Default)]
struct Screen(Arc<Mutex<ScreenState>>);

#[derive(Default)]
struct ScreenState {
    history: History,
    client: Option<UnixStream>,
}

impl Screen {
    fn lock(&self) -> MutexGuard<'_, ScreenState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(&self, bytes: &[u8]) {
        let mut state = self.lock();
        state.history.add(bytes);
        if state.client.as_ref().is_some_and(|client| send_output(client, bytes).is_ok()) {
            state.history.mark_seen();
        } else if let Some(client) = state.client.take() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Sends the client what it has not seen, and from then on all output.
    fn attach(&self, client: &Client) -> io::Result<()> {
        let stream = client.lines.get_ref().try_clone()?;
        let mut state = self.lock();
        let missed = if client.is_returning { state.history.unseen() } else { state.history.all() };
        // Even an empty write fails if the client has been replaced while it waited for the lock.
        send_output(&stream, &[])?;
        for piece in missed.chunks(BYTES_PER_MESSAGE) {
            send_output(&stream, piece)?;
        }
        state.history.mark_seen();
        state.client = Some(stream);
        Ok(())
    }

    /// Tells the client how the command ended. What no client has seen goes to the task's log.
    fn close(&self, status: u8) {
        let mut state = self.lock();
        let _ = io::stdout().write_all(&state.history.unseen()).and_then(|()| io::stdout().flush());
        if let Some(mut client) = state.client.take() {
            let _ = client.write_all(&session_line(&SessionOutput::Exit(status)));
        }
    }
}

fn send_output(mut client: &UnixStream, bytes: &[u8]) -> io::Result<()> {
    client.write_all(&session_line(&SessionOutput::Stdout(Data(bytes.into()))))
}
