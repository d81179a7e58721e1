//! The whole terminal, for a view that is drawn again and again.

use std::{
    io::{self, Read},
    thread,
};

use console::{Term, truncate_str};
use ganger_api::Stream;
use rustix::{
    process::getpgrp,
    stdio::stdin,
    termios::{
        LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetpgrp, tcsetattr,
    },
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
};

use super::out;
use crate::error::{Error, Result};

const TO_TOP: &str = "\x1b[H";
const ERASE_LINE: &str = "\x1b[K";
const ERASE_BELOW: &str = "\x1b[J";

/// While this lives, keys are read one by one and are not echoed. What was drawn last stays on the
/// terminal afterwards.
pub struct Screen {
    /// How the terminal was set before; `None` if its keys are not ours.
    settings: Option<Termios>,
    quit: mpsc::Receiver<()>,
    interrupt: Signal,
    terminate: Signal,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let is_in_front = tcgetpgrp(stdin()) == Ok(getpgrp());
        let (sender, quit) = mpsc::channel(1);
        let screen = Self {
            settings: if is_in_front { tcgetattr(stdin()).ok() } else { None },
            quit,
            interrupt: signal(SignalKind::interrupt()).map_err(Error::failed)?,
            terminate: signal(SignalKind::terminate()).map_err(Error::failed)?,
        };
        if let Some(mut settings) = screen.settings.clone() {
            settings.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO);
            settings.special_codes[SpecialCodeIndex::VMIN] = 1;
            tcsetattr(stdin(), OptionalActions::Now, &settings).map_err(Error::failed)?;
            let wait_for_q = move || {
                if io::stdin().lock().bytes().map_while(io::Result::ok).any(|key| key == b'q') {
                    let _ = sender.blocking_send(());
                }
            };
            thread::Builder::new().spawn(wait_for_q).map_err(Error::failed)?;
        }
        Ok(screen)
    }

    /// Returns at `q`, Ctrl-C or SIGTERM.
    pub async fn until_closed(&mut self) {
        tokio::select! {
            Some(()) = self.quit.recv() => {}
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// Replaces what the terminal shows. `text` is told how many rows it may fill.
    pub fn draw(text: impl FnOnce(usize) -> String) -> Result<()> {
        let (rows, columns) = Term::stdout().size();
        // The last row is the cursor's, and a line that fills its row would wrap on some terminals.
        let rows = usize::from(rows).saturating_sub(1);
        let columns = usize::from(columns).saturating_sub(1);
        let mut frame = TO_TOP.to_owned();
        for line in text(rows).lines().take(rows) {
            frame.extend([ERASE_LINE, &truncate_str(&out::harmless(line), columns, "…"), "\n"]);
        }
        frame += ERASE_BELOW;
        out::write(Stream::Stdout, frame.as_bytes())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Some(settings) = &self.settings {
            let _ = tcsetattr(stdin(), OptionalActions::Now, settings);
        }
    }
}
