//! Our standard streams, or our terminal, as one end of a session.

use std::{
    io::{self, Read},
    thread,
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, Size, Stream};
use ganger_client::Session;
use rustix::{
    stdio::{stdin, stdout},
    termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::{
    error::{Error, Exit, Result},
    output::out,
};

const END_OF_FILE_KEY: u8 = 4;
const DEFAULT_SIZE: Size = Size { columns: 80, rows: 24 };

/// This process's input and output, lent to a process in an attempt.
///
/// With a terminal, ours is raw while this lives, and is restored when this is dropped.
pub struct Console {
    has_terminal: bool,
    typed: mpsc::Receiver<SessionInput>,
    /// How our terminal was set before it became raw.
    settings: Option<Termios>,
}

impl Console {
    pub fn new(has_terminal: bool) -> Result<Self> {
        let settings = if has_terminal { tcgetattr(stdin()).ok() } else { None };
        let (sender, typed) = mpsc::channel(4);
        let console = Self { has_terminal, typed, settings };
        console.make_raw()?;
        thread::Builder::new()
            .spawn(move || read_input(&sender, has_terminal))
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

    /// Returns the process's status, or `None` if the session ended without one.
    pub async fn relay(
        &mut self,
        mut session: Session,
        command: Vec<String>,
    ) -> Result<Option<Exit>> {
        let input = session.input.clone();
        let mut resized = signal(SignalKind::window_change()).map_err(Error::failed)?;
        let opening = Opening {
            command,
            terminal: self.has_terminal.then(size),
            term: std::env::var("TERM").ok(),
        };
        let feed = async {
            let mut next = SessionInput::Open(opening);
            while input.send(next).await.is_ok() {
                next = tokio::select! {
                    Some(typed) = self.typed.recv() => typed,
                    _ = resized.recv() => SessionInput::Resize(size()),
                };
            }
            std::future::pending().await
        };
        let show = async {
            loop {
                match session.next().await? {
                    Some(SessionOutput::Stdout(Data(bytes))) => out::write(Stream::Stdout, &bytes)?,
                    Some(SessionOutput::Stderr(Data(bytes))) => out::write(Stream::Stderr, &bytes)?,
                    Some(SessionOutput::Exit(status)) => return Ok(Some(Exit(status))),
                    None => return Ok(None),
                }
            }
        };
        tokio::select! {
            never = feed => never,
            outcome = show => outcome,
        }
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

fn read_input(sender: &mpsc::Sender<SessionInput>, has_terminal: bool) {
    let mut buffer = vec![0; 32 << 10];
    loop {
        match io::stdin().read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => {
                let input = SessionInput::Stdin(Data(buffer[..length].into()));
                if sender.blocking_send(input).is_err() {
                    return;
                }
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) if has_terminal => break,
            Err(error) => {
                // Leaving is the only way to say that the input is not whole.
                out::report(Error::failed(format!("cannot read standard input: {error}")));
                std::process::exit(Exit::OWN_FAILURE.0.into());
            }
        }
    }
    let end = if has_terminal {
        SessionInput::Stdin(Data(vec![END_OF_FILE_KEY]))
    } else {
        SessionInput::Eof {}
    };
    let _ = sender.blocking_send(end);
}
