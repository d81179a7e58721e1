//! The one job model. Every file format and the API are translated into it, and it does no IO.
//!
//! The parts, from the bottom up:
//!
//! - [`limits`]: the stated bounds on a job.
//! - `values`: names, units, commands and the other small values that jobs are made of.
//! - [`kubernetes`]: the parts of a manifest that only a cluster can use.
//! - `model`: jobs, tasks, services and queues, as their authors wrote them.
//! - `derived`: what can be worked out from the model, such as the graph of a job's tasks.
//! - `transform`: rewrites of a job, such as expanding its `framework` or shrinking it.
//! - `validate`: the rules that a job, a service, a template or a queue must meet.

mod derived;
pub mod kubernetes;
pub mod limits;
mod model;
mod transform;
mod validate;
mod values;

pub use derived::{
    calendar::Calendar,
    graph::{Edge, Graph, TaskIx},
    shell::{self, Shell},
    tensorflow::TensorFlowClusters,
    workdir::{StartFolder, WORK_FOLDER, within},
};
pub use kubernetes::{KubernetesJob, KubernetesTask};
pub use model::{
    each::{Each, Item},
    job::{Concurrency, JobSpec},
    mount::{File, FileSet, HostType, Lifetime, Mode, Mount},
    placement::{Gang, LabelTest, Placement, Relation, Restart, Strategy},
    policy::{Action, Policy, SuccessRule, Trigger},
    probe::{Liveness, Probe},
    process::{Container, MemoryLimit, Process, Pull},
    queue::{Allow, Order, QueueSpec},
    schedule::{Overlap, Schedule},
    service::{Balancer, Deploy, Rollout, ServiceSpec},
    task::{Framework, Input, OnLost, Role, StopScope, TaskSpec},
    team::{Link, Team},
    template::TemplateSpec,
};
pub use transform::{pipeline::WrittenItems, python_hook::forget_python_hook};
pub use validate::{validate, validate_request, validate_settings};
pub use values::{
    budget::{ByteBudget, TooLarge},
    command::{Command, Env},
    condition::{Condition, JobCondition},
    exit_codes::ExitCodes,
    home::in_home,
    indexes::Indexes,
    items::ItemList,
    json_size::JsonSize,
    name::{JobId, JobRef, Name},
    network::{Port, PortNumber, split_hostname},
    path_template::PathTemplate,
    patterns::Patterns,
    problem::{Path, Problem},
    reference::{Peer, Reference},
    resources::Resources,
    signal::Signal,
    snapshot::{Digest, SnapshotId},
    text::{BadValue, closest},
    units::{Bytes, Milli, Span},
};
