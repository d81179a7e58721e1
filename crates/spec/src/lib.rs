//! The one job model. Every file format and the API are translated into it; it does no IO.

mod calendar;
mod command;
mod condition;
mod exec;
mod exit_codes;
mod framework;
mod graph;
mod home;
mod job;
mod json_size;
mod kubernetes;
pub mod limits;
mod mount;
mod name;
mod network;
mod on_host;
mod outputs;
mod overrides;
mod placement;
mod policy;
mod probe;
mod problem;
mod process;
mod python_hook;
mod queue;
mod reference;
mod resources;
mod schedule;
mod service;
pub mod shell;
mod shrink;
mod signal;
mod snapshot;
mod sweep;
mod task;
mod team;
mod text;
mod units;
mod validate;

pub use calendar::Calendar;
pub use command::Command;
pub use condition::Condition;
pub use exec::{Room, TooLarge};
pub use exit_codes::ExitCodes;
pub use framework::{Framework, TensorFlowClusters};
pub use graph::{Edge, Graph, TaskIx};
pub use home::in_home;
pub use job::{Env, JobSpec};
pub use json_size::JsonSize;
pub use kubernetes::{KubernetesJob, KubernetesTask};
pub use mount::{File, FileSet, HostType, Lifetime, Mode, Mount};
pub use name::{JobId, JobRef, Name};
pub use network::{Port, PortNumber, split_hostname};
pub use outputs::Patterns;
pub use placement::{Gang, LabelTest, Placement, Relation, Restart, Strategy};
pub use policy::{Action, Indexes, Policy, SuccessRule, Trigger};
pub use probe::{Liveness, Probe};
pub use problem::{Path, Problem};
pub use process::{Container, MemoryLimit, Process, Pull};
pub use python_hook::forget_python_hook;
pub use queue::{Order, QueueSpec};
pub use reference::{Peer, Reference};
pub use resources::Resources;
pub use schedule::{Overlap, Schedule, TemplateSpec};
pub use service::{Balancer, Deploy, Rollout, ServiceSpec};
pub use shell::Shell;
pub use signal::Signal;
pub use snapshot::{Digest, SnapshotId, WORK_FOLDER};
pub use sweep::Item;
pub use task::{Input, OnLost, Role, StopScope, TaskSpec};
pub use team::{Link, Team};
pub use text::{BadValue, closest};
pub use units::{Bytes, Milli, Span};
pub use validate::{validate, validate_request};

/// A field that has its default is left out when it is written.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
