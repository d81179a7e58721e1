//! The processes of a step.

use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::fs::Access;

use super::{streams::Streams, terminal::Terminal, variables};
use crate::{
    allocation::{Allocation, Grant},
    error::Result,
    options::Request,
    print,
    process::{Process, tie_to_this_process},
    values::{Inherited, Names, Signal, Status, StepId, hosts},
};

struct Task {
    host: String,
    /// `None` if it could not be started.
    process: Option<Process>,
    /// How it has ended, once that has been noticed.
    status: Option<Status>,
    is_reported: bool,
}

/// A step's tasks, by rank. Dropping this kills whatever is left of them.
#[derive(Default)]
pub struct Tasks {
    tasks: Vec<Task>,
    terminal: Option<Terminal>,
}

impl Tasks {
    pub fn start(
        request: &Request,
        words: &[String],
        job: &Allocation,
        grant: &Grant,
        streams: &mut Streams,
    ) -> Result<Self> {
        let mut started = Self::default();
        let program = find_program(&words[0]);
        let shared = variables::of_step(request, job, grant);
        for rank in grant.ranks() {
            let mut command = Command::new(&program);
            command.arg0(&words[0]).args(&words[1..]).env_clear();
            if request.export.inherited == Inherited::All {
                command.envs(variables_that_are_no_text());
            }
            command.envs(&shared).envs(variables::of_task(request, job, &rank));
            tie_to_this_process(&mut command);

            let outcome = if !request.step.has_terminal {
                let names = job.names(StepId::Numbered(grant.step));
                streams.connect(
                    &mut command,
                    Names { node: rank.place.node, task: rank.global, ..names },
                )?;
                Process::spawn_group(&mut command)
            } else if rank.global == 0 {
                let terminal = started.terminal.insert(Terminal::give_to(&mut command)?);
                streams.connect_terminal(terminal.master()?)?;
                Process::spawn(&mut command)
            } else {
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
                Process::spawn_group(&mut command)
            };
            let status = outcome.as_ref().err().map(|cause| {
                print::note(format_args!(
                    "slurmstepd: error: execve(): {}: {}",
                    words[0],
                    print::os_words(cause)
                ));
                Status::Exited(cause.raw_os_error().unwrap_or(1) as u8)
            });
            let host = hosts::of_node(rank.place.node);
            started.tasks.push(Task { host, process: outcome.ok(), status, is_reported: false });
        }
        streams.start_input()?;
        Ok(started)
    }

    /// Notices the tasks that have ended since the last call, and says which of them failed.
    pub fn reap(&mut self) -> Vec<Status> {
        let mut ended = Vec::new();
        for (rank, task) in self.tasks.iter_mut().enumerate().filter(|(_, task)| !task.is_reported)
        {
            task.status = task.status.or_else(|| task.process.as_ref()?.status());
            let Some(status) = task.status else { continue };
            task.is_reported = true;
            ended.push(status);
            let how = match status {
                Status::SUCCESS => continue,
                Status::Exited(code) => format!("Exited with exit code {code}"),
                Status::Killed(signal) => signal.description(),
            };
            if rank == 0 {
                // The user's terminal must be itself again, before a line is written to it.
                self.terminal = None;
            }
            print::note(format_args!("srun: error: {}: task {rank}: {how}", task.host));
        }
        ended
    }

    /// The worst of the tasks' ends, once all have ended.
    pub fn outcome(&self) -> Option<Status> {
        let all: Option<Vec<_>> = self.tasks.iter().map(|task| task.status).collect();
        all?.into_iter().max_by_key(|status| status.code())
    }

    /// A signal that ends a task goes to its children too. Any other is for the task's own handler.
    pub fn signal(&self, signal: Signal) {
        let is_for_all = matches!(
            signal,
            Signal::HUP
                | Signal::INT
                | Signal::KILL
                | Signal::QUIT
                | Signal::TERM
                | Signal::CONT
                | Signal::STOP
        );
        for process in self.tasks.iter().filter_map(|task| task.process.as_ref()) {
            if is_for_all { process.signal_group(signal) } else { process.signal(signal) }
        }
    }

    pub fn resize_terminal(&self) {
        if let Some(terminal) = &self.terminal {
            terminal.resize();
        }
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// Looks in this process's `PATH`, which a task may not be given, and then in the working folder.
fn find_program(name: &str) -> PathBuf {
    if name.contains('/') {
        return name.into();
    }
    let path = env::var_os("PATH").unwrap_or_else(|| ganger_linux::DEFAULT_PATH.into());
    let mut places = env::split_paths(&path).map(|folder| folder.join(name));
    let can_run =
        |file: &PathBuf| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
    places.find(can_run).unwrap_or_else(|| Path::new(".").join(name))
}

fn variables_that_are_no_text() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, value)| name.to_str().and(value.to_str()).is_none())
}
