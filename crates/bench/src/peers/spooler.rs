//! A task-spooler server with a socket of its own.

use std::{path::PathBuf, process::Command, time::Duration};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{
    CONCURRENCY, TASK,
    command::{Run, bare, find, timed},
};

/// How many results task-spooler keeps. A longer list would slow it down.
const RESULTS_KEPT: usize = 1000;

/// A running task-spooler, which is stopped when this is dropped.
pub struct Spooler {
    program: PathBuf,
    folder: TempDir,
}

impl Spooler {
    pub fn start() -> Result<Self> {
        let spooler = Self { program: find("tsp")?, folder: TempDir::new()? };
        spooler.command(&["-S", CONCURRENCY]).quietly()?;
        Ok(spooler)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = bare(&self.program);
        command.args(args).env("TS_SOCKET", self.folder.path().join("socket"));
        command.env("TMPDIR", self.folder.path());
        command
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        self.time_tasks(replicas, |_| self.command(&["-n", TASK]).quietly())
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        timed(|| {
            for _ in 0..count {
                self.command(&["-n", TASK]).quietly()?;
                self.wait()?;
            }
            Ok(())
        })
    }

    pub fn chain(&self, length: u32) -> Result<Duration> {
        self.time_tasks(length, |link| {
            self.command(if link == 0 { &["-n", TASK] } else { &["-n", "-d", TASK] }).quietly()
        })
    }

    /// Waits for the latest task, and fails if that did.
    fn wait(&self) -> Result<()> {
        self.command(&["-w"]).quietly()
    }

    fn time_tasks(&self, count: u32, submit: impl Fn(u32) -> Result<()>) -> Result<Duration> {
        let time = timed(|| {
            for task in 0..count {
                submit(task)?;
            }
            self.wait()
        })?;
        // Another task may still be running. One that takes all of task-spooler's slots waits for
        // it.
        self.command(&["-n", "-f", "-N", CONCURRENCY, TASK]).quietly()?;
        let list = self.command(&["-l"]).text()?;
        let succeeded = list.lines().filter(|line| shows_success(line)).count();
        let known = RESULTS_KEPT.min(count as usize);
        ensure!(succeeded >= known, "{succeeded} of task-spooler's last {known} tasks succeeded");
        Ok(time)
    }
}

fn shows_success(line: &str) -> bool {
    let columns: Vec<_> = line.split_whitespace().collect();
    matches!(columns[..], [_id, "finished", _output, "0", ..])
}

impl Drop for Spooler {
    fn drop(&mut self) {
        if let Err(error) = self.command(&["-K"]).quietly() {
            eprintln!("task-spooler did not stop: {error:#}");
        }
    }
}
