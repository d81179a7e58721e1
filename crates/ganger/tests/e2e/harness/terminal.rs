//! A command on a real terminal, at which the test types.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command},
    sync::{Arc, Mutex},
};

use rustix::{
    process::{Signal, kill_process_group},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcgetpgrp, tcsetwinsize},
};

use super::{poll, wait_for};

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    /// It has 80 columns and 24 rows.
    pub fn start(command: &Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        resize(&keyboard, 80, 24);
        let line = File::from(ioctl_tiocgptpeer(&keyboard, flags).unwrap());
        let mut leader = Command::new("setsid");
        leader.args(["--ctty", "--wait"]).arg(command.get_program()).args(command.get_args());
        leader
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        leader
            .current_dir(command.get_current_dir().unwrap())
            .env("TERM", "vt100")
            .process_group(0);
        leader.stdin(line.try_clone().unwrap()).stdout(line.try_clone().unwrap()).stderr(line);
        let (child, screen) = (leader.spawn().unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let (mut display, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = display.read(&mut piece) {
                shown.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { child, keyboard, screen }
    }

    pub fn type_in(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        resize(&self.keyboard, columns, rows);
    }

    /// Sends what closing the window would, and waits for the command to end.
    pub fn hang_up(&mut self) {
        kill_process_group(tcgetpgrp(&self.keyboard).unwrap(), Signal::HUP).unwrap();
        wait_for("the command to end", || self.child.try_wait().unwrap());
    }

    pub fn is_raw(&self) -> bool {
        !tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON)
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        let screen = || String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned();
        let found = poll(|| screen().contains(text).then_some(()));
        assert!(found.is_some(), "{text:?} is not on the screen:\n{}", screen());
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        assert_eq!(
            wait_for("the command to end", || self.child.try_wait().unwrap()).code(),
            Some(code)
        );
    }
}

fn resize(terminal: &File, ws_col: u16, ws_row: u16) {
    tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}
