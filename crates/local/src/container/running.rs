//! One container, from its start until it is known how it ended.

use std::{
    io::{self, PipeReader, Read, Write},
    os::fd::{AsFd, BorrowedFd},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use ganger_engine::Exit;
use ganger_spec::Bytes;
use rustix::{
    fs::{OFlags, fcntl_setfl},
    process::{Pid, WaitId, WaitIdOptions, waitid},
};
use serde::Deserialize;

use super::{
    arguments::ContainerSpec,
    meter::MemoryMeter,
    removal::remove,
    runtime::{Runtime, error_line},
};
use crate::child::could_not_start;

/// How much of its standard error is kept, in case that is the runtime's or the init's error.
const HEAD_BYTES: usize = 2048;
/// The pause between looks at whether a container has started grows between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A container that has been started, with a client attached that passes on its output and ends
/// when it does.
pub struct Container<'a> {
    runtime: &'a Runtime,
    pub(super) id: String,
    /// The container's first process, as the host knows it, or 0 if that was never seen.
    pub(super) pid: u32,
    /// The client's working folder.
    folder: PathBuf,
    program: Option<String>,
    memory_limit: Option<Bytes>,
    meter: MemoryMeter,
    stderr: Option<PipeReader>,
    head: Vec<u8>,
}

/// The part of `inspect` on which Podman and Docker agree.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct State {
    running: bool,
    pid: u32,
    exit_code: i32,
    #[serde(rename = "OOMKilled")]
    out_of_memory: bool,
    started_at: String,
}

impl State {
    fn has_started(&self) -> bool {
        !self.started_at.starts_with("0001-")
    }
}

impl<'a> Container<'a> {
    /// Starts a container that has been created. Also returns the attached client's pid.
    pub(super) fn start(
        runtime: &'a Runtime,
        id: String,
        folder: PathBuf,
        container_spec: &ContainerSpec,
        meter: MemoryMeter,
    ) -> io::Result<(Pid, Self)> {
        let (stderr, writer) = io::pipe()?;
        fcntl_setfl(&stderr, OFlags::NONBLOCK)?;
        let attach = ["start", "--attach", &id];
        let client = runtime.command(&attach).current_dir(&folder).stderr(writer).spawn()?;
        let client = Pid::from_child(&client);
        let mut container = Self {
            runtime,
            id,
            pid: 0,
            folder,
            program: container_spec.run.first().cloned(),
            memory_limit: container_spec.memory,
            meter,
            stderr: Some(stderr),
            head: Vec::new(),
        };
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let begun = Instant::now();
        loop {
            // Each look is a run of the client, which would only slow a slow start further.
            thread::sleep((begun.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            let has_ended = waitid(WaitId::Pid(client), peek)?.is_some();
            let state = container.state()?;
            if state.has_started() || has_ended {
                container.pid = state.pid;
                container.meter.follow(&container.id, state.pid, container_spec.memory);
                if !state.has_started()
                    && let Some(pipe) = &container.stderr
                {
                    // This is the runtime's error, and no output of the task's.
                    let _ = pipe.take(HEAD_BYTES as u64).read_to_end(&mut container.head);
                }
                return Ok((client, container));
            }
        }
    }

    /// Whether Podman has refused to start it for want of its working folder.
    pub(super) fn lacks_workdir(&self) -> bool {
        let head = String::from_utf8_lossy(&self.head);
        head.contains("workdir ") && head.contains("does not exist on container")
    }

    pub fn watched(&self) -> Option<BorrowedFd<'_>> {
        self.stderr.as_ref().map(AsFd::as_fd)
    }

    /// Passes on what the client's standard error holds now.
    pub fn relay(&mut self) {
        // As much as a pipe holds.
        let mut chunk = [0; 64 << 10];
        match self.stderr.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(0)) => self.stderr = None,
            Some(Ok(count)) => {
                self.head.extend(&chunk[..count.min(HEAD_BYTES - self.head.len())]);
                let _ = io::stderr().write_all(&chunk[..count]);
            }
            _ => {}
        }
    }

    /// Signals the container's main process. It may have just ended, so a failure means nothing.
    pub fn signal(&self, name: &str) {
        let _ = self.runtime.call(&["kill", &format!("--signal={name}"), &self.id]);
    }

    /// Says how the container ended, once its client has. Removes it too, since its address may be
    /// needed next.
    pub fn finish(mut self) -> Exit {
        self.relay();
        let exit = match self.state() {
            Ok(state) if !state.running => self.exit(&state),
            Ok(_) => Exit::Lost("the runtime's client ended before its container".into()),
            Err(_) => Exit::Lost("the runtime no longer knows its container".into()),
        };
        if exit == Exit::OutOfMemory {
            self.meter.note_kill(self.memory_limit);
        }
        let _ = remove(self.runtime, [self.id.as_str()]);
        exit
    }

    fn exit(&self, state: &State) -> Exit {
        let head = String::from_utf8_lossy(&self.head);
        // Some versions of Podman do not read this note of their monitor's.
        let out_of_memory = state.out_of_memory || self.folder.join("oom").exists();
        match state.exit_code {
            _ if !state.has_started() => {
                let cause =
                    error_line(&head).unwrap_or_else(|| "its container did not start".into());
                let is_missing = cause.contains("executable file not found");
                could_not_start(if is_missing { 127 } else { 126 }, cause)
            }
            // The main process may not have noticed that another was killed.
            _ if out_of_memory => Exit::OutOfMemory,
            0 => Exit::Code(0),
            code => failure_to_execute(&head, self.program.as_deref()).unwrap_or_else(|| {
                let unknown = |_| Exit::Lost("the runtime lost its exit status".into());
                u8::try_from(code).map_or_else(unknown, Exit::Code)
            }),
        }
    }

    fn state(&self) -> io::Result<State> {
        let words = ["container", "inspect", "--format={{json .State}}", &self.id];
        Ok(serde_json::from_str(&self.runtime.call(&words)?)?)
    }
}

/// An init that cannot execute the program says so, and exits as if the program had failed.
fn failure_to_execute(stderr: &str, program: Option<&str>) -> Option<Exit> {
    let line = stderr.lines().next()?;
    let is_catatonit = line.starts_with("ERROR (catatonit:") && line.contains("failed to exec");
    let is_tini = line.starts_with("[FATAL tini") && line.contains("] exec ");
    if !is_catatonit && !is_tini {
        return None;
    }
    let (_, why) = line.rsplit_once(": ")?;
    let program = program.map_or("the entry point".into(), |name| format!("{name:?}"));
    if why.starts_with("No such file") {
        Some(could_not_start(127, format!("{program} was not found in the image")))
    } else {
        Some(could_not_start(126, format!("cannot execute {program}: {why}")))
    }
}
