//! Calling the runtime's client.

use std::{
    env,
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use ganger_linux::systemd;
use ganger_spec::Env;
use rustix::{
    fs::{MemfdFlags, OFlags, fcntl_setfl, memfd_create},
    process::{Pid, Signal, kill_process_group},
};
use serde::{Deserialize, Serialize};

use crate::{
    process::CLIENT_MARK,
    state::path_text,
    sys,
    variables::{KEEPER_VARIABLE, is_attempt_variable},
};

/// How long any call but a pull may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The pause between looks at whether a call has ended grows between these.
const SHORT_PAUSE: Duration = Duration::from_millis(2);
const LONG_PAUSE: Duration = Duration::from_millis(100);
/// Whether the variable may change what the client does, so that a container's cannot stand in.
pub fn affects_client(name: &str) -> bool {
    const PREFIXES: [&str; 14] = [
        "PATH",
        "HOME",
        "TMP",
        "XDG_",
        "DOCKER",
        "CONTAINER",
        "_CONTAINER",
        "PODMAN",
        "STORAGE_",
        "REGISTR",
        "LD_",
        "GO",
        "SSL_",
        "DBUS_",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.to_ascii_uppercase().ends_with("_PROXY")
}

/// Whether the program is Podman, whose containers descend from their client. Docker's descend from
/// its daemon.
pub fn is_podman(program: &str) -> bool {
    program.rsplit('/').next().is_some_and(|name| name.contains("podman"))
}

/// Podman or Docker, as one submitter would run it: the program, and the variables that choose its
/// daemon or its store. Cleanup records have it in JSON, which later releases read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Runtime {
    pub(super) path: String,
    env: Env,
}

impl Runtime {
    /// The client gets the submitter's environment, or ours if none was captured.
    pub fn new(path: String, captured: &Env) -> Self {
        let mut env = captured_or_own(captured);
        env.retain(|name, _| !is_attempt_variable(name));
        env.insert(CLIENT_MARK.0.into(), CLIENT_MARK.1.into());
        Self { path, env }
    }

    /// Any other runtime is taken to have Docker's options.
    pub(super) fn is_podman(&self) -> bool {
        is_podman(&self.path)
    }

    /// The name by which a container reaches the machine.
    pub fn name_of_host(&self) -> &'static str {
        if self.is_podman() { "host.containers.internal" } else { "host.docker.internal" }
    }

    /// The same runtime, with no more of the environment than it needs.
    pub fn without_extras(&self) -> Self {
        let mut env = self.env.clone();
        env.retain(|name, _| affects_client(name) || name == CLIENT_MARK.0);
        Self { path: self.path.clone(), env }
    }

    /// A number that differs between programs, and between the daemons or stores that one program
    /// is led to.
    pub fn fingerprint(&self) -> u32 {
        let mut hash = crc32fast::Hasher::new();
        hash.update(self.path.as_bytes());
        for (name, value) in &self.env {
            if name.starts_with("DOCKER_") || name.starts_with("CONTAINER") {
                hash.update(format!("{name}={value}").as_bytes());
            }
        }
        hash.finalize()
    }

    pub(super) fn client_env(&self) -> Env {
        let mut env = self.env.clone();
        if let Ok(keeper) = env::var(KEEPER_VARIABLE) {
            env.insert(KEEPER_VARIABLE.into(), keeper);
        }
        // A stored job has no session's variables, and a rootless runtime keeps its state there.
        let runtime_folder = systemd::runtime_folder(rustix::process::geteuid().as_raw());
        if !rustix::process::geteuid().is_root() && runtime_folder.is_dir() {
            env.entry("XDG_RUNTIME_DIR".into()).or_insert_with(|| path_text(&runtime_folder));
        }
        env
    }

    pub(super) fn command(&self, words: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(words.iter().map(AsRef::as_ref)).env_clear().envs(self.client_env());
        command.current_dir("/").stdin(Stdio::null()).process_group(0);
        sys::unblock_signals(&mut command);
        command
    }

    /// Runs the client, and returns what it printed. The error has its message.
    pub(super) fn call(&self, words: &[impl AsRef<str>]) -> io::Result<String> {
        self.run_within(self.command(words), CALL_TIMEOUT)
    }

    pub(super) fn run_with_timeout(&self, command: Command) -> io::Result<String> {
        self.run_within(command, CALL_TIMEOUT)
    }

    pub(super) fn run_within(&self, command: Command, timeout: Duration) -> io::Result<String> {
        let deadline = Instant::now() + timeout;
        self.run(command, || deadline < Instant::now())
    }

    /// Runs the client with `input` on a pipe, which it can also open as `/dev/stdin`.
    pub(super) fn run_with_input(
        &self,
        mut command: Command,
        mut input: &[u8],
    ) -> io::Result<String> {
        let (reader, writer) = io::pipe()?;
        fcntl_setfl(&writer, OFlags::NONBLOCK)?;
        command.stdin(reader);
        let mut writer = Some(writer);
        let deadline = Instant::now() + CALL_TIMEOUT;
        self.run(command, || {
            if let Some(Ok(count)) = writer.as_mut().map(|pipe| pipe.write(input)) {
                input = &input[count..];
            }
            if input.is_empty() {
                writer = None;
            }
            deadline < Instant::now()
        })
    }

    /// Runs the client, and returns what it printed. `gives_up` is asked again and again meanwhile.
    pub(super) fn run(
        &self,
        mut command: Command,
        gives_up: impl FnMut() -> bool,
    ) -> io::Result<String> {
        let stdout = output_file()?;
        command.stdout(stdout.try_clone()?);
        self.wait_for(command, gives_up)?;
        text_of(stdout)
    }

    /// Like [`Self::run`], but leaves the command's standard output as it is.
    pub(super) fn wait_for(
        &self,
        mut command: Command,
        mut gives_up: impl FnMut() -> bool,
    ) -> io::Result<()> {
        // Only the first word is logged, since the others may hold a task's variables.
        let verb = command.get_args().next().unwrap_or_default();
        tracing::debug!(runtime = self.name(), ?verb, "calling the container runtime");
        let stderr = output_file()?;
        let child = command.stderr(stderr.try_clone()?).spawn();
        let mut child = child
            .map_err(|error| io::Error::other(format!("cannot run {}: {error}", self.path)))?;
        let begun = Instant::now();
        loop {
            match child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    let said = error_line(&text_of(stderr)?).unwrap_or_else(|| status.to_string());
                    return Err(io::Error::other(format!("{}: {said}", self.name())));
                }
                None if gives_up() => break,
                None => thread::sleep((begun.elapsed() / 16).clamp(SHORT_PAUSE, LONG_PAUSE)),
            }
        }
        tracing::debug!(runtime = self.name(), waited = ?begun.elapsed(), "gave up on the runtime");
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.wait()?;
        Err(io::Error::other(format!("{} did not answer in time", self.name())))
    }

    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

pub fn captured_or_own(captured: &Env) -> Env {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    if captured.is_empty() { env::vars_os().filter_map(text).collect() } else { captured.clone() }
}

/// The line of a client's output that says what went wrong.
pub fn error_line(output: &str) -> Option<String> {
    let mut lines = output.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_error = |line: &&str| line.to_ascii_lowercase().starts_with("error");
    let line = lines.clone().find(is_error).or_else(|| lines.next())?;
    Some(line.trim_start_matches("Error: ").trim_start_matches("ERROR: ").into())
}

/// A file for the client's output. A pipe could be held open by a daemon that outlives the client.
fn output_file() -> io::Result<File> {
    Ok(memfd_create("output", MemfdFlags::CLOEXEC)?.into())
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().into())
}

/// Whether the error has any of the phrases, which are in lower case.
pub fn mentions(error: &io::Error, phrases: &[&str]) -> bool {
    let text = error.to_string().to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}
