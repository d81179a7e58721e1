//! A client's connection to a process in an attempt: `exec`, `run --pty` and `run --stdin`.
//!
//! A helper, which is our own program, runs in the attempt with the task's rights and starts the
//! process. The server only passes bytes. They meet at a *door*: a socket with a random name in
//! the abstract namespace, where each checks the other's uid.

mod child;
pub mod connect;
mod host;

use std::{
    io,
    os::{linux::net::SocketAddrExt, unix::net::SocketAddr},
};

use ganger_linux::random;
use ganger_spec::{Command, Input, OnLost, StopScope, TaskSpec};
pub use host::main;
use serde::{Deserialize, Serialize};

use crate::{keeper::Setting, launch::Program, process::OWN_IMAGE};

/// The first argument that makes the program such a helper.
pub(crate) const ARG: &str = "__session";
pub(crate) const DOOR_VARIABLE: &str = "GANGER_DOOR";
const VISIT: &str = "visit";
const PIPE: &str = "pipe";
const TERMINAL: &str = "terminal";

/// How to start a process beside a runner's first main one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entrance {
    pub setting: Setting,
    /// The runtime, and the container's id.
    pub container: Option<[String; 2]>,
}

pub fn new_door() -> String {
    format!("ganger-{:016x}{:016x}", random(), random())
}

pub fn address(door: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(door)
}

pub(crate) fn visitor(container: Option<&[String; 2]>) -> Program {
    let words = [OWN_IMAGE, ARG, VISIT].map(String::from).into_iter();
    Program::Exact(words.chain(container.into_iter().flatten().cloned()).collect())
}

/// Puts a helper in front of a task that has `input`, to wait for its client.
pub fn prepare(task: &mut TaskSpec) {
    let Some(input) = task.input else { return };
    let mode = if input == Input::Pipe { PIPE } else { TERMINAL };
    task.run =
        Command::Argv([&[OWN_IMAGE, ARG, mode].map(String::from), task.run.words()].concat());
    task.env.insert(DOOR_VARIABLE.into(), new_door());
    // What it has read cannot be read again.
    task.on_lost = OnLost::Fail;
    // The main process is now the helper, and the next may be a shell that passes nothing on.
    task.stop_scope = StopScope::Tree;
}

pub fn door_of(task: &TaskSpec) -> Option<&String> {
    task.env.get(DOOR_VARIABLE).filter(|_| task.input.is_some())
}
