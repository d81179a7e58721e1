//! The test's own state folder, and the commands that use it.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::{Mutex, mpsc},
    thread,
    time::Duration,
};

use ganger_api::Job;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::process::Process;

/// Only a hang takes this long.
pub const TIMEOUT: Duration = Duration::from_secs(120);
/// The exit status of a command that the server could not serve.
const UNAVAILABLE: i32 = 3;
const MOST_TRIES: usize = 20;

pub struct Home {
    root: TempDir,
    state: PathBuf,
    /// What commands said as they gave up on the server, and how often.
    complaints: Mutex<BTreeMap<String, u64>>,
}

impl Home {
    pub fn new() -> Self {
        let root = TempDir::with_prefix("ganger-crash-").unwrap();
        Self { state: root.path().join("home"), root, complaints: Mutex::default() }
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn processes(&self) -> Vec<Process> {
        Process::all_of(&self.state)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ganger"));
        command.args(args).env_clear().env("GANGER_HOME", &self.state).stdin(Stdio::null());
        command.env("GANGER_NO_SYSTEMD", "1");
        command.envs(env::var_os("PATH").map(|path| ("PATH", path))).current_dir(self.root());
        command
    }

    /// Does not wait for it to be ready, so that kills land during recovery too.
    pub fn spawn_server(&self) -> Child {
        let log = File::options().create(true).append(true).open(self.root().join("serve.log"));
        let mut command = self.command(&["serve", "--cpus", "2", "--json"]);
        command.stdout(Stdio::piped()).stderr(log.unwrap()).spawn().unwrap()
    }

    /// `None` if the command gave up on the server.
    pub fn try_run(&self, args: &[&str]) -> Option<Output> {
        let mut command = self.command(args);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(command.output().unwrap()));
        let output = receiver.recv_timeout(TIMEOUT).unwrap_or_else(|_| panic!("{args:?} hangs"));
        if output.status.code() == Some(UNAVAILABLE) {
            let complaint = String::from_utf8_lossy(&output.stderr).trim().into();
            *self.complaints.lock().unwrap().entry(complaint).or_default() += 1;
            return None;
        }
        Some(output)
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let output = (0..MOST_TRIES).find_map(|_| self.try_run(args));
        output.unwrap_or_else(|| panic!("no server could serve {args:?}"))
    }

    pub fn text(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{args:?} failed: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json_lines<T: DeserializeOwned>(&self, args: &[&str]) -> Vec<T> {
        let text = self.text(&[args, &["--json"]].concat());
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn jobs(&self, filter: &[&str]) -> Vec<Job> {
        self.json_lines(&[&["ls"], filter].concat()).remove(0)
    }

    /// Stops the server, and requires that every other process leaves by itself.
    pub fn shut_down(&self) {
        self.text(&["server", "stop"]);
        self.processes().iter().for_each(Process::wait_until_gone);
        for log in [self.root().join("serve.log"), self.state.join("server.log")] {
            let text = fs::read_to_string(log).unwrap_or_default();
            assert!(!text.contains("panicked"), "a server panicked:\n{text}");
        }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        while self.processes().iter().filter(|process| process.kill()).count() > 0 {}
        for (complaint, count) in self.complaints.get_mut().unwrap().iter() {
            println!("{count:>7} commands were run again after: {complaint}");
        }
        if thread::panicking() {
            self.root.disable_cleanup(true);
            eprintln!("the state and the evidence are kept in {}", self.root().display());
        }
    }
}
