//! A client's connection to a process in an attempt: `exec`, `attach`, `run --pty` and `run --stdin`.
//!
//! A *relay*, which is our own program, runs in the attempt with the task's rights and starts the
//! process. The server only passes bytes. The two meet at a socket with a random name in the
//! abstract namespace, where each checks the other's uid.

mod child;
mod connect;
mod history;
mod relay;
mod terminal;
mod wire;

use std::{
    io,
    os::{linux::net::SocketAddrExt, unix::net::SocketAddr},
};

use ganger_linux::random;
use ganger_spec::{Command, Input, OnLost, StopScope, TaskSpec};
use serde::{Deserialize, Serialize};

pub use self::{
    connect::{to_input, to_new_relay},
    relay::relay_main,
};
use crate::{
    child::{ExecEnv, Program},
    process::OWN_IMAGE,
    variables::SESSION_SOCKET_VARIABLE,
};

/// The first argument that makes the program a relay.
pub const RELAY_ARG: &str = "__session";
// The second argument, which says what the relay is for.
const EXEC: &str = "visit";
const PIPE: &str = "pipe";
const TERMINAL: &str = "terminal";

/// How to start a process beside the first main process of a pod.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExecTarget {
    pub exec_env: ExecEnv,
    /// Set if that process runs in a container.
    pub container: Option<ContainerRef>,
}

/// A container that runs, and the program through which it is reached.
#[derive(Debug, Serialize, Deserialize)]
pub struct ContainerRef {
    pub runtime: String,
    pub id: String,
}

pub fn new_socket_name() -> String {
    format!("ganger-{:016x}{:016x}", random(), random())
}

pub fn socket_address(socket_name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(socket_name)
}

/// The relay that runs a client's command in an attempt, and in `container` if there is one.
pub fn exec_relay(container: Option<&ContainerRef>) -> Program {
    let mut words = Vec::from([OWN_IMAGE, RELAY_ARG, EXEC].map(String::from));
    if let Some(ContainerRef { runtime, id }) = container {
        words.extend([runtime.clone(), id.clone()]);
    }
    Program::Exact(words)
}

/// Puts a relay in front of a task that has `input`, to wait for its client.
pub fn prepare_input(task: &mut TaskSpec) {
    let Some(input) = task.input else { return };
    let mode = if input == Input::Pipe { PIPE } else { TERMINAL };
    task.run =
        Command::Argv([&[OWN_IMAGE, RELAY_ARG, mode].map(String::from), task.run.words()].concat());
    task.env.insert(SESSION_SOCKET_VARIABLE.into(), new_socket_name());
    // Input that the task has read cannot be read again.
    task.on_lost = OnLost::Fail;
    // The main process is now the relay, and the next may be a shell that passes nothing on.
    task.stop_scope = StopScope::Tree;
}

/// The name of the socket at which the relay of a task with `input` waits.
pub fn input_socket(task: &TaskSpec) -> Option<&String> {
    if task.input.is_some() { task.env.get(SESSION_SOCKET_VARIABLE) } else { None }
}

/// Makes a plain command again of a task that [`prepare_input`] has changed. A job file cannot ask
/// for `input`, so that goes too.
pub fn restore_input(task: &mut TaskSpec) {
    if task.input.is_some()
        && let [image, argument, _mode, own @ ..] = task.run.words()
        && [image, argument] == [OWN_IMAGE, RELAY_ARG]
    {
        task.run = Command::Argv(own.to_vec());
        task.env.remove(SESSION_SOCKET_VARIABLE);
        task.input = None;
        task.on_lost = OnLost::default();
        task.stop_scope = StopScope::default();
    }
}
