//! The terminal of `srun --pty`.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
};

use rustix::{
    pty::{self, OpenptFlags},
    stdio::stdin,
    termios::{self, OptionalActions, Termios},
};

/// The settings of the terminal that is this process's input, which it gets back when this is dropped.
pub struct SavedSettings(Termios);

impl SavedSettings {
    /// `None` if the input is no terminal.
    pub fn take() -> Option<Self> {
        termios::tcgetattr(stdin()).ok().map(Self)
    }
}

impl Drop for SavedSettings {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

/// A terminal for a task, to which every key goes as it is typed.
pub struct Terminal {
    master: OwnedFd,
    _saved: Option<SavedSettings>,
}

impl Terminal {
    /// Makes a terminal like the user's, and has the command run in a session of its own there.
    #[expect(unsafe_code, reason = "the standard library cannot start a session")]
    pub fn give_to(command: &mut Command) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
        let saved = SavedSettings::take();
        if let Some(SavedSettings(settings)) = &saved {
            termios::tcsetattr(&slave, OptionalActions::Now, settings)?;
            let mut raw = settings.clone();
            raw.make_raw();
            termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        }
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        let take_over = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(stdin())?)
        };
        // SAFETY: the closure makes two system calls, and allocates nothing.
        unsafe { command.pre_exec(take_over) };
        let terminal = Self { master, _saved: saved };
        terminal.resize();
        Ok(terminal)
    }

    /// Gives it the size that the user's has now.
    pub fn resize(&self) {
        if let Ok(size) = termios::tcgetwinsize(stdin()) {
            let _ = termios::tcsetwinsize(&self.master, size);
        }
    }

    /// Its keyboard and its screen.
    pub fn master(&self) -> io::Result<File> {
        self.master.try_clone().map(File::from)
    }
}
