//! What a keeper and its runner say to each other. Both are the same release, so it may change
//! freely.

use std::net::SocketAddr;

use ganger_engine::{Exit, Obstacle, Stop};
use ganger_spec::{Bytes, Env};
use ganger_task_env::Identity;
use serde::{Deserialize, Serialize};

use crate::{keeper_id::KeeperId, session::ExecTarget, state::StateDirs};

/// The first argument that makes the program a runner.
pub const RUNNER_ARG: &str = "__run";

/// A message from a keeper to its runner, on the runner's standard input.
#[derive(Debug, Serialize, Deserialize)]
pub enum RunnerOrder {
    /// The first message.
    Run(Box<Assignment>),
    Stop(Stop),
}

/// The attempt that a runner is to run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// A [`PodSpec`](crate::pod::PodSpec) in JSON.
    pub spec: String,
    pub identity: Identity,
    /// Counts the replica's attempts from 1.
    pub number: u32,
    /// The attempt's own variables.
    pub env: Env,
    pub keeper: KeeperId,
    pub dirs: StateDirs,
}

/// A message from a runner to its keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum RunnerEvent {
    /// Where an instance of a service will take requests.
    Address(SocketAddr),
    /// Every readiness probe has passed.
    Ready,
    /// The first main process has started.
    ExecTarget(Box<ExecTarget>),
    /// The main processes have ended. Sidecars and leftovers may remain.
    Decided(Outcome),
    /// The first process cannot start yet.
    HeldUp(Obstacle),
    /// The first process has started, be it an init step or a main one.
    Started,
    /// The peak of the attempt's containers, which have ended.
    PeakMemory(Bytes),
}

/// How a pod's main processes ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub exit: Exit,
    /// Whether an order to stop came before the end, and before any failure.
    pub stopped: bool,
}
