//! A client's connection to a process in an attempt: `exec`, `run --pty` and `run --stdin`.
//!
//! A helper, which is our own program, runs in the attempt with the task's rights and starts the
//! process. The server only passes bytes. They meet at a *door*: a socket with a random name in
//! the abstract namespace, where each checks the other's uid.

mod child;
mod connect;
mod relay;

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

/// The first argument that makes the program such a helper.
pub const RELAY_ARG: &str = "__session";
const EXEC: &str = "visit";
const PIPE: &str = "pipe";
const TERMINAL: &str = "terminal";

/// How to start a process beside a runner's first main one.
#[derive(Debug, Serialize, Deserialize)]
pub struct ExecTarget {
    pub exec_env: ExecEnv,
    /// The runtime, and the container's id.
    pub container: Option<[String; 2]>,
}

pub fn new_socket_name() -> String {
    format!("ganger-{:016x}{:016x}", random(), random())
}

pub fn socket_address(socket_name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(socket_name)
}

pub fn exec_relay(container: Option<&[String; 2]>) -> Program {
    let words = [OWN_IMAGE, RELAY_ARG, EXEC].map(String::from).into_iter();
    Program::Exact(words.chain(container.into_iter().flatten().cloned()).collect())
}

/// Puts a helper in front of a task that has `input`, to wait for its client.
pub fn prepare_input(task: &mut TaskSpec) {
    let Some(input) = task.input else { return };
    let mode = if input == Input::Pipe { PIPE } else { TERMINAL };
    task.run =
        Command::Argv([&[OWN_IMAGE, RELAY_ARG, mode].map(String::from), task.run.words()].concat());
    task.env.insert(SESSION_SOCKET_VARIABLE.into(), new_socket_name());
    // What it has read cannot be read again.
    task.on_lost = OnLost::Fail;
    // The main process is now the helper, and the next may be a shell that passes nothing on.
    task.stop_scope = StopScope::Tree;
}

pub fn input_socket(task: &TaskSpec) -> Option<&String> {
    task.env.get(SESSION_SOCKET_VARIABLE).filter(|_| task.input.is_some())
}
