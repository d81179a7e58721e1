//! A pueue daemon with a folder of its own.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::server::{Server, with_deadline};
use crate::{
    SLOTS, TASK,
    command::{Run, timed},
};

/// The paths are relative, as a socket's must be short.
const CONFIG: &str = "shared: {pueue_directory: ., runtime_directory: .}";
const CONFIG_FILE: &str = "pueue.yml";

pub struct Pueue {
    daemon: Server,
    folder: TempDir,
}

impl Pueue {
    pub fn start(scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        fs::write(folder.path().join(CONFIG_FILE), CONFIG)?;
        let daemon = Server::start(folder.path(), &["pueued", "--config", CONFIG_FILE], &[])?;
        let pueue = Self { daemon, folder };
        pueue.daemon.wait_until("pueued", || Ok(pueue.run(&["parallel", SLOTS]).is_ok()))?;
        Ok(pueue)
    }

    pub fn array(&self, replicas: u32) -> Result<Duration> {
        timed(|| {
            (0..replicas).try_for_each(|_| self.add(None).map(drop))?;
            self.wait_for(replicas)
        })
    }

    pub fn jobs(&self, count: u32) -> Result<Duration> {
        let one = |_| self.run(&["wait", &self.add(None)?]).map(drop);
        let time = timed(|| (0..count).try_for_each(one))?;
        self.wait_for(count).map(|()| time)
    }

    pub fn chain(&self, length: u32) -> Result<Duration> {
        timed(|| {
            (0..length).try_fold(None, |last, _| self.add(last).map(Some))?;
            self.wait_for(length)
        })
    }

    /// Gives the task's id.
    fn add(&self, after: Option<String>) -> Result<String> {
        let mut args = vec!["add", "--print-task-id"];
        args.extend(after.iter().flat_map(|id| ["--after", id]));
        args.extend(["--", TASK]);
        Ok(self.run(&args)?.trim().into())
    }

    /// Fails if a task does. `pueue wait` looks only every two seconds, which would swamp a
    /// short run.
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
