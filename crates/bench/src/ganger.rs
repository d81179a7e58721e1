//! A Ganger server with a new state folder, driven through the command as a user would.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::{
    CONCURRENCY, TASK,
    command::{Run, bare, timed},
};

pub const DEFAULT_QUEUE: &str = "default";
const HOME: &str = "home";
const SLURM_COMMANDS: &str = "slurm";
const JOBS_PER_FILE: u32 = 100;
/// A backlog goes in larger files, as its submission is not timed.
const JOBS_PER_LARGE_FILE: usize = 1000;

/// A running server. Dropping this cancels its running jobs and stops it.
pub struct Ganger {
    binary: PathBuf,
    folder: TempDir,
    server: Child,
}

/// How a server is ended before a restart.
#[derive(Clone, Copy)]
pub enum Ending {
    Stop,
    Kill,
}

impl Ganger {
    pub fn start(binary: &Path, scratch: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(scratch)?;
        let server = serve(binary, folder.path())?;
        Ok(Self { binary: binary.into(), folder, server })
    }

    /// Restarts the server, and returns the time that the new one took to be ready. `meanwhile`
    /// gets the state folder.
    pub fn restart(
        &mut self,
        ending: Ending,
        meanwhile: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Duration> {
        match ending {
            Ending::Stop => drop(self.run(&["server", "stop"])?),
            Ending::Kill => self.server.kill()?,
        }
        self.server.wait()?;
        meanwhile(&self.folder.path().join(HOME))?;
        timed(|| serve(&self.binary, self.folder.path()).map(|server| self.server = server))
    }

    /// Puts a file where commands run, and gives its name.
    fn write<'a>(&self, name: &'a str, text: &str) -> Result<&'a str> {
        Ok(fs::write(self.folder.path().join(name), text).map(|()| name)?)
    }

    pub fn pid(&self) -> u32 {
        self.server.id()
    }

    pub fn run(&self, args: &[&str]) -> Result<String> {
        command(&self.binary, self.folder.path(), args).text()
    }

    pub fn link_slurm_commands(&self) -> Result<()> {
        self.run(&["generate", "slurm", SLURM_COMMANDS]).map(drop)
    }

    /// Ganger under the name of one of Slurm's commands, once they are linked.
    pub fn slurm_command(&self, name: &str) -> Command {
        command(&self.folder.path().join(SLURM_COMMANDS).join(name), self.folder.path(), &[])
    }

    /// Submits a job, and returns its id.
    pub fn submit(&self, args: &[&str]) -> Result<String> {
        Ok(self.run(&[&["submit"], args].concat())?.trim().into())
    }

    /// Submits jobs in large files, and returns the id of the last.
    pub fn submit_many(&self, jobs: impl Iterator<Item = Value>) -> Result<String> {
        let documents: Vec<_> = jobs.map(|job| format!("---\n{job}\n")).collect();
        let mut ids = String::new();
        for file in documents.chunks(JOBS_PER_LARGE_FILE) {
            ids = self.submit(&[self.write("jobs.yaml", &file.concat())?])?;
        }
        Ok(ids.lines().last().unwrap_or_default().into())
    }

    /// How many jobs wait in all of the queues.
    pub fn waiting_jobs(&self) -> Result<u32> {
        let queues: Vec<Value> = serde_json::from_str(&self.run(&["queue", "ls", "--json"])?)?;
        let waiting = queues.iter().filter_map(|queue| queue["waiting_jobs"].as_u64());
        Ok(waiting.sum::<u64>().try_into()?)
    }

    pub fn add_paused_queue(&self, name: &str) -> Result<()> {
        self.run(&["apply", self.write("queue.yaml", &format!("{{kind: queue, name: {name}}}"))?])?;
        self.run(&["queue", "pause", name]).map(drop)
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
        timed(|| {
            for _ in 0..count {
                self.run(&["wait", &self.submit(&["--", TASK])?])?;
            }
            Ok(())
        })
    }

    pub fn chain(&self, length: u32) -> Result<Duration> {
        self.graph(length, |task| task.checked_sub(1))
    }

    /// Runs named tasks that form a binary tree, so that there are dependencies and yet both CPUs
    /// have work.
    pub fn named_tasks(&self, count: u32) -> Result<Duration> {
        self.graph(count, |task| Some(task.checked_sub(1)? / 2))
    }

    pub fn jobs_at_once(&self, count: u32) -> Result<Duration> {
        let job = json!({ "tasks": { "main": { "run": [TASK] } } });
        let file =
            self.write("jobs.yaml", &format!("---\n{job}\n").repeat(JOBS_PER_FILE as usize))?;
        timed(|| {
            let ids = (0..count / JOBS_PER_FILE).map(|_| self.submit(&[file]));
            let ids = ids.collect::<Result<Vec<_>>>()?;
            let wait = ["wait"].into_iter().chain(ids.iter().flat_map(|ids| ids.lines()));
            self.run(&Vec::from_iter(wait)).map(drop)
        })
    }

    /// A task writes lines, and `ganger run` passes them on.
    pub fn log(&self, megabytes: u32) -> Result<Duration> {
        let bytes = u64::from(megabytes) * 1_000_000;
        let script = format!("yes {} | head -c {bytes}", "x".repeat(79));
        let mut run =
            command(&self.binary, self.folder.path(), &["run", "--", "sh", "-c", &script]);
        timed(|| {
            let mut run = run.stdout(Stdio::piped()).spawn()?;
            let read = io::copy(run.stdout.as_mut().expect("it is piped"), &mut io::sink())?;
            ensure!(run.wait()?.success() && read == bytes, "{read} of {bytes} bytes arrived");
            Ok(())
        })
    }

    fn graph(&self, count: u32, parent: impl Fn(u32) -> Option<u32>) -> Result<Duration> {
        let name = |task| format!("task{task}");
        let task = |task| json!({ "run": [TASK], "after": parent(task).map(name) });
        let tasks: Map<_, _> = (0..count).map(|number| (name(number), task(number))).collect();
        self.time_job(&[self.write("graph.json", &json!({ "tasks": tasks }).to_string())?], count)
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

    /// Cancels the jobs that run, since tasks would outlive the server, and lets no others start.
    fn stop_all_tasks(&self) -> Result<()> {
        self.run(&["queue", "pause", DEFAULT_QUEUE])?;
        let live = self.run(&["ls", "--state", "running", "--json"])?;
        let live: Vec<Value> = serde_json::from_str(&live)?;
        for id in live.iter().filter_map(|job| job["id"].as_str()) {
            self.run(&["cancel", "--force", "--wait", id])?;
        }
        Ok(())
    }
}

impl Drop for Ganger {
    fn drop(&mut self) {
        let cancelled = self.stop_all_tasks();
        if let Err(error) = self.run(&["server", "stop"]).and(cancelled) {
            eprintln!("the server did not stop cleanly: {error:#}");
            let _ = self.server.kill();
        }
        let _ = self.server.wait();
    }
}

/// Starts a server, and returns once it is ready.
fn serve(binary: &Path, folder: &Path) -> Result<Child> {
    let log = folder.join("server.log");
    let mut server = command(binary, folder, &["serve", "--cpus", CONCURRENCY])
        .stdout(Stdio::piped())
        .stderr(fs::File::create(&log)?)
        .spawn()
        .with_context(|| format!("cannot run {}", binary.display()))?;
    let stdout = server.stdout.as_mut().expect("it is piped");
    let is_ready = BufReader::new(stdout).read_line(&mut String::new())? > 0;
    ensure!(is_ready, "the server ended: {}", fs::read_to_string(log)?);
    Ok(server)
}

fn command(binary: &Path, folder: &Path, args: &[&str]) -> Command {
    let mut command = bare(binary);
    command.args(args).env("GANGER_HOME", folder.join(HOME)).current_dir(folder);
    command
}
