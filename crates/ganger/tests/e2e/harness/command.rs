//! Running a command with a deadline, and judging what it did.

use std::{
    fs,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Once,
};

use rustix::process::Signal;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::{Process, assert_mentions, poll, wait_until};

/// Output goes to files, so a command never blocks on a reader.
pub struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        static SIGNALS: Once = Once::new();
        SIGNALS.call_once(keep_ignored_signals_from_children);
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let line = format!("{:?}", command.get_args().collect::<Vec<_>>());
        Self { child: command.spawn().unwrap(), line, stdout, stderr }
    }

    /// Both streams so far.
    pub fn output(&self) -> String {
        let bytes = [&self.stdout, &self.stderr].map(|file| fs::read(file).unwrap()).concat();
        String::from_utf8_lossy(&bytes).into()
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        wait_until(&format!("{} to print {text:?}", self.line), || self.output().contains(text));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        Process::find(self.child.id()).expect("the command has ended").signal(signal);
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else {
            panic!("{} did not end:\n{}", self.line, self.output());
        };
        Finished {
            line: self.line.clone(),
            status,
            output: self.output(),
            stdout: fs::read(&self.stdout).unwrap(),
            stderr: fs::read(&self.stderr).unwrap(),
        }
    }
}

/// Under `nohup` or after `&`, the tests ignore a terminal's signals, and so would the commands
/// that they signal. A handler that does nothing has the same effect here, and is not inherited.
#[allow(unsafe_code)]
fn keep_ignored_signals_from_children() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the handler touches nothing, and the other action is the one that was in place.
        unsafe {
            let before = libc::signal(signal, do_nothing as *const () as libc::sighandler_t);
            if before != libc::SIG_IGN {
                libc::signal(signal, before);
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Finished {
    line: String,
    pub status: ExitStatus,
    /// Both streams, as text.
    pub output: String,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}:\n{}", self.line, self.output);
        self
    }

    #[track_caller]
    pub fn mentions(self, parts: &[&str]) -> Self {
        assert_mentions(&self.output, parts);
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{}: {error}:\n{}", self.line, self.output),
        }
    }
}
