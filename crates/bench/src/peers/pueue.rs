//! A pueue daemon with a folder of its own.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::daemon::{Daemon, with_deadline};
use crate::{
    CONCURRENCY, TASK,
    command::{Run, timed},
};

/// The paths are relative, as a socket's must be short.
const CONFIG: &str = "shared: {pueue_directory: ., runtime_directory: .}";
const CONFIG_FILE: &str = "pueue.yml";

/// A running pueue daemon, which ends when this is dropped.
pub struct Pueue {
    daemon: Daemon,
    folder: TempDir,
}

impl Pueue {
    pub fn start(scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        fs::write(folder.path().join(CONFIG_FILE), CONFIG)?;
        let daemon = Daemon::start(folder.path(), &["pueued", "--config", CONFIG_FILE], &[])?;
        let pueue = Self { daemon, folder };
        pueue.daemon.wait_until("pueued", || Ok(pueue.run(&["parallel", CONCURRENCY]).is_ok()))?;
        Ok(pueue)
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        timed(|| {
            for _ in 0..replicas {
                self.add(None)?;
            }
            self.wait_for(replicas)
        })
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        let time = timed(|| {
            for _ in 0..count {
                self.run(&["wait", &self.add(None)?])?;
            }
            Ok(())
        })?;
        self.wait_for(count)?;
        Ok(time)
    }

    pub fn chain(&self, length: u32) -> Result<Duration> {
        timed(|| {
            let mut last = None;
            for _ in 0..length {
                last = Some(self.add(last)?);
            }
            self.wait_for(length)
        })
    }

    /// Adds a task, and returns its id.
    fn add(&self, after: Option<String>) -> Result<String> {
        let mut args = vec!["add", "--print-task-id"];
        if let Some(id) = &after {
            args.extend(["--after", id]);
        }
        args.extend(["--", TASK]);
        Ok(self.run(&args)?.trim().into())
    }

    /// Waits for the tasks, and fails if one does. `pueue wait` looks only every two seconds, which
    /// would swamp a short run.
    fn wait_for(&self, count: u32) -> Result<()> {
        self.daemon.wait_until("pueue's tasks", || {
            let status: Value = serde_json::from_str(&self.run(&["status", "--json"])?)?;
            let tasks = status["tasks"].as_object().context("pueue listed no tasks")?;
            let ended: Vec<_> =
                tasks.values().filter_map(|task| task.pointer("/status/Done/result")).collect();
            ensure!(ended.iter().all(|result| *result == "Success"), "a task failed: {ended:?}");
            Ok(ended.len() == count as usize)
        })
    }

    fn run(&self, args: &[&str]) -> Result<String> {
        with_deadline("pueue", self.folder.path()).args(["--config", CONFIG_FILE]).args(args).text()
    }
}
