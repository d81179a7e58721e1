//! A Ganger server with a new state folder, driven through the command as a user would.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{
    SLOTS, TASK,
    command::{Run, bare, timed},
};

pub struct Ganger {
    binary: PathBuf,
    folder: TempDir,
    server: Child,
}

impl Ganger {
    pub fn start(binary: &Path, scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        let server = command(binary, folder.path(), &["serve", "--cpus", SLOTS])
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {}", binary.display()))?;
        let mut ganger = Self { binary: binary.into(), folder, server };
        let stdout = ganger.server.stdout.as_mut().expect("it is piped");
        ensure!(BufReader::new(stdout).read_line(&mut String::new())? > 0, "the server ended");
        Ok(ganger)
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        command(&self.binary, self.folder.path(), args).text()
    }

    /// Gives the job's id.
    pub fn submit(&self, args: &[&str]) -> Result<String> {
        Ok(self.run(&[&["submit"], args].concat())?.trim().into())
    }

    /// How many of a job's replicas are in a state.
    pub fn count(&self, job: &str, state: &str) -> Result<u64> {
        let status: Value = serde_json::from_str(&self.run(&["status", job, "--json"])?)?;
        status["replicas"][state].as_u64().with_context(|| format!("no {state} in {status}"))
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        self.time_job(&["--replicas", &replicas.to_string(), "--", TASK], replicas)
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        // `wait` fails unless the job succeeded.
        let one = |_| self.run(&["wait", &self.submit(&["--", TASK])?]).map(drop);
        timed(|| (0..count).try_for_each(one))
    }

    pub fn chain(&self, length: u32) -> Result<Duration> {
        let name = |link| format!("link{link}");
        let task = |link: u32| json!({ "run": [TASK], "after": link.checked_sub(1).map(name) });
        let tasks: Map<_, _> = (0..length).map(|link| (name(link), task(link))).collect();
        fs::write(self.folder.path().join("chain.json"), json!({ "tasks": tasks }).to_string())?;
        self.time_job(&["chain.json"], length)
    }

    fn time_job(&self, args: &[&str], replicas: u32) -> Result<Duration> {
        let mut job = String::new();
        let time = timed(|| {
            job = self.submit(args)?;
            self.run(&["wait", &job]).map(drop)
        })?;
        let succeeded = self.count(&job, "succeeded")?;
        ensure!(succeeded == u64::from(replicas), "{succeeded} of {replicas} replicas succeeded");
        Ok(time)
    }

    /// Tasks would outlive the server.
    fn cancel_everything(&self) -> Result<()> {
        let live = self.run(&["ls", "--state", "pending,running", "--json"])?;
        let live: Vec<Value> = serde_json::from_str(&live)?;
        let mut ids = live.iter().filter_map(|job| job["id"].as_str());
        ids.try_for_each(|id| self.run(&["cancel", "--force", "--wait", id]).map(drop))
    }
}

impl Drop for Ganger {
    fn drop(&mut self) {
        let cancelled = self.cancel_everything();
        if let Err(error) = self.run(&["server", "stop"]).and(cancelled) {
            eprintln!("the server did not stop cleanly: {error:#}");
            let _ = self.server.kill();
        }
        let _ = self.server.wait();
    }
}

fn command(binary: &Path, folder: &Path, args: &[&str]) -> Command {
    let mut command = bare(binary);
    command.args(args).env("GANGER_HOME", folder.join("home")).current_dir(folder);
    command
}
