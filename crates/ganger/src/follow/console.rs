//! Our standard streams, or our terminal, as one end of a session.

use std::{
    cell::Cell,
    io::{self, Read},
    thread,
    time::Duration,
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, Size, Stream};
use ganger_client::Session;
use rustix::{
    stdio::{stdin, stdout},
    termios::{OptionalActions, Termios, isatty, tcgetattr, tcgetwinsize, tcsetattr},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use super::detach::{DetachKeys, Modes};
use crate::{
    error::{Error, Exit, Result},
    output::out,
};

const END_OF_FILE_KEY: u8 = 4;
/// How long a detach waits for the keys that were typed before it to arrive.
const DETACH_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_SIZE: Size = Size { columns: 80, rows: 24 };

/// How our input is connected to a process in an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connection {
    Pipe,
    /// Through a terminal that ends when we do.
    Terminal,
    /// Through the terminal of a job that we have submitted, which we can leave.
    LastingTerminal,
    /// Through a terminal that was there before us. The end of our input is not the end of its.
    Attach,
}

impl Connection {
    pub fn has_terminal(self) -> bool {
        self != Self::Pipe
    }

    /// Input that is piped is data, in which no keys are looked for.
    pub fn has_detach_keys(self) -> bool {
        matches!(self, Self::LastingTerminal | Self::Attach) && isatty(stdin())
    }
}

/// How a session has ended, short of an error.
pub enum SessionEnd {
    Exited(Exit),
    /// The other side closed it, and gave no status.
    Closed,
    /// The user has left the process running.
    Detached,
    /// Another client has the terminal now.
    Replaced,
}

/// This process's input and output, lent to a process in an attempt.
///
/// With a terminal, ours is raw while this lives, and is restored when this is dropped.
pub struct Console {
    has_terminal: bool,
    /// The number by which a terminal knows us when we come back.
    id: u32,
    can_detach: bool,
    typed: mpsc::Receiver<SessionInput>,
    /// How our terminal was set before it became raw.
    settings: Option<Termios>,
    modes: Modes,
}

impl Console {
    pub fn new(connection: Connection) -> Result<Self> {
        let has_terminal = connection.has_terminal();
        let settings = if has_terminal { tcgetattr(stdin()).ok() } else { None };
        let (sender, typed) = mpsc::channel(4);
        let id = ganger_linux::random() as u32;
        let can_detach = connection.has_detach_keys();
        let console =
            Self { has_terminal, id, can_detach, typed, settings, modes: Modes::default() };
        console.make_raw()?;
        let keys = can_detach.then(DetachKeys::default);
        thread::Builder::new()
            .spawn(move || read_input(&sender, connection, keys))
            .map_err(Error::failed)?;
        Ok(console)
    }

    /// From here on, Ctrl-C at a terminal is the other end's to deal with.
    fn make_raw(&self) -> Result<()> {
        let Some(mut raw) = self.settings.clone() else { return Ok(()) };
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw).map_err(Error::failed)
    }

    pub fn restore(&self) {
        if let Some(settings) = &self.settings {
            let _ = tcsetattr(stdin(), OptionalActions::Drain, settings);
        }
    }

    /// Prepares for another session. Keys that were typed in between are not meant for that one.
    pub fn resume(&mut self) -> Result<()> {
        while self.settings.is_some() && self.typed.try_recv().is_ok() {}
        self.make_raw()
    }

    /// Carries input and output until the session ends.
    pub async fn relay(
        &mut self,
        mut session: Session,
        command: Vec<String>,
    ) -> Result<SessionEnd> {
        let input = session.input.clone();
        let mut resized = signal(SignalKind::window_change()).map_err(Error::failed)?;
        let opening = Opening {
            command,
            terminal: self.has_terminal.then(size),
            term: std::env::var("TERM").ok(),
            client: Some(self.id),
        };
        let is_detaching = Cell::new(false);
        let feed = async {
            let mut next = SessionInput::Open(opening);
            while input.send(next).await.is_ok() {
                next = tokio::select! {
                    typed = self.typed.recv() => match typed {
                        Some(typed) => typed,
                        None if self.can_detach => {
                            is_detaching.set(true);
                            let _ = input.try_send(SessionInput::Detach {});
                            tokio::time::sleep(DETACH_TIMEOUT).await;
                            return Ok(SessionEnd::Closed);
                        }
                        None => {
                            resized.recv().await;
                            SessionInput::Resize(size())
                        }
                    },
                    _ = resized.recv() => SessionInput::Resize(size()),
                };
            }
            std::future::pending().await
        };
        let show = async {
            loop {
                match session.next().await? {
                    Some(SessionOutput::Stdout(Data(bytes))) => {
                        self.modes.follow(&bytes);
                        out::write(Stream::Stdout, &bytes)?;
                    }
                    Some(SessionOutput::Stderr(Data(bytes))) => out::write(Stream::Stderr, &bytes)?,
                    Some(SessionOutput::Exit(status)) => {
                        return Ok(SessionEnd::Exited(Exit(status)));
                    }
                    Some(SessionOutput::Replaced {}) => return Ok(SessionEnd::Replaced),
                    None => return Ok(SessionEnd::Closed),
                }
            }
        };
        let mut end: Result<_> = tokio::select! {
            end = feed => end,
            end = show => end,
        };
        if is_detaching.get() && !matches!(end, Ok(SessionEnd::Exited(_))) {
            end = Ok(SessionEnd::Detached);
        }
        if matches!(end, Ok(SessionEnd::Detached | SessionEnd::Replaced)) && isatty(stdout()) {
            let _ = out::write(Stream::Stdout, &self.modes.reset());
        }
        end
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.restore();
    }
}

fn size() -> Size {
    match tcgetwinsize(stdin()).or_else(|_| tcgetwinsize(stdout())) {
        Ok(window) if window.ws_col > 0 => Size { columns: window.ws_col, rows: window.ws_row },
        _ => DEFAULT_SIZE,
    }
}

/// Passes our input on until it ends, or the user detaches.
fn read_input(
    sender: &mpsc::Sender<SessionInput>,
    connection: Connection,
    mut keys: Option<DetachKeys>,
) {
    let mut buffer = vec![0; 32 << 10];
    loop {
        match io::stdin().read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => {
                let typed = &buffer[..length];
                let bytes = keys.as_mut().map_or_else(|| typed.into(), |keys| keys.filter(typed));
                if sender.blocking_send(SessionInput::Stdin(Data(bytes))).is_err()
                    || keys.as_ref().is_some_and(|keys| keys.were_typed)
                {
                    return;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) if connection.has_terminal() => break,
            Err(error) => {
                // Leaving is the only way to say that the input is not whole.
                out::report(Error::failed(format!("cannot read standard input: {error}")));
                std::process::exit(Exit::OWN_FAILURE.0.into());
            }
        }
    }
    // A raw terminal has no end but being hung up, which must not end the program too.
    if keys.is_some() {
        return;
    }
    let _ = match connection {
        Connection::Pipe => sender.blocking_send(SessionInput::Eof {}),
        Connection::Terminal | Connection::LastingTerminal => {
            sender.blocking_send(SessionInput::Stdin(Data(vec![END_OF_FILE_KEY])))
        }
        Connection::Attach => Ok(()),
    };
}
