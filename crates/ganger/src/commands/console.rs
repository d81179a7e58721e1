//! Our standard streams, or our terminal, as one end of a session.

use std::{
    io::{self, Read},
    thread,
};

use ganger_api::{Data, Opening, SessionInput, SessionOutput, Size, Stream};
use rustix::{
    stdio::{stdin, stdout},
    termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::{
    client::Session,
    error::{Error, Exit, Result},
    view::out,
};

const END_OF_FILE_KEY: u8 = 4;
const USUAL_SIZE: Size = Size { columns: 80, rows: 24 };

pub struct Console {
    has_terminal: bool,
    typed: mpsc::Receiver<SessionInput>,
    /// How our terminal was set before it became raw.
    settings: Option<Termios>,
}

impl Console {
    pub fn new(has_terminal: bool) -> Result<Self> {
        let settings = tcgetattr(stdin()).ok().filter(|_| has_terminal);
        let (sender, typed) = mpsc::channel(4);
        let console = Self { has_terminal, typed, settings };
        console.take()?;
        thread::Builder::new()
            .spawn(move || read_input(&sender, has_terminal))
            .map_err(Error::failed)?;
        Ok(console)
    }

    /// From here on, Ctrl-C at a terminal is the other end's to deal with.
    fn take(&self) -> Result<()> {
        let Some(mut raw) = self.settings.clone() else { return Ok(()) };
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw).map_err(Error::failed)
    }

    pub fn give_back(&self) {
        let _ = self.settings.as_ref().map(|it| tcsetattr(stdin(), OptionalActions::Drain, it));
    }

    /// For another session, which keys that were typed in between are not meant for.
    pub fn take_again(&mut self) -> Result<()> {
        while self.settings.is_some() && self.typed.try_recv().is_ok() {}
        self.take()
    }

    /// Returns the process's status, or `None` if the session ended without one.
    pub async fn converse(
        &mut self,
        mut session: Session,
        command: Vec<String>,
    ) -> Result<Option<Exit>> {
        let (input, mut resized) =
            (session.input.clone(), signal(SignalKind::window_change()).map_err(Error::failed)?);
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
        self.give_back();
    }
}

fn size() -> Size {
    let found =
        tcgetwinsize(stdin()).or_else(|_| tcgetwinsize(stdout())).ok().filter(|it| it.ws_col > 0);
    found.map_or(USUAL_SIZE, |it| Size { columns: it.ws_col, rows: it.ws_row })
}

fn read_input(sender: &mpsc::Sender<SessionInput>, has_terminal: bool) {
    let mut piece = vec![0; 32 << 10];
    loop {
        match io::stdin().read(&mut piece) {
            Ok(length @ 1..)
                if sender
                    .blocking_send(SessionInput::Stdin(Data(piece[..length].into())))
                    .is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if !has_terminal => {
                // Leaving is the only way to say that it is not whole.
                Error::failed(format!("cannot read standard input: {error}")).report();
                std::process::exit(Exit::OWN_FAILURE.0.into());
            }
            _ => break,
        }
    }
    let end = if has_terminal {
        SessionInput::Stdin(Data(vec![END_OF_FILE_KEY]))
    } else {
        SessionInput::Eof {}
    };
    let _ = sender.blocking_send(end);
}
