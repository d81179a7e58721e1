//! Runs attempts as pods on Kubernetes.
//!
//! The core decides who runs and when, and proposes a node. A pod whose rules the core fully knows
//! is pinned to that node, and any other is left to the cluster's own scheduler. A finalizer keeps
//! the pod until its end is stored, so the cluster is the engine's only memory.
//!
//! The parts, from the bottom up:
//!
//! - `json` reads objects of any shape, and `metadata` is what the engine writes on its own.
//! - `api` calls and watches the API server. The operator uses it too.
//! - `lease` says which store acts for an installation.
//! - `cluster` finds the cluster and holds the options. `install` prints Ganger's own objects.
//! - `pod` says what a pod's status and events mean, and `nodes` what room the nodes have.
//! - `neighbours` knows the pods whose rules bear on where others go.
//! - `build` turns a start into a pod and its objects.
//! - `objects` creates and removes the Services, ConfigMaps and the like that a job brings.
//! - `remains` reads what a lost store has left, and `uninstall` removes an installation.
//! - `admission` fits a job to the cluster before it is stored.
//! - `placeholders` knows the pods that show an autoscaler what waits.
//! - `gang_progress` knows how the binding of a job's gangs advances.
//! - `context` is what the engine's tasks share.
//! - `attempt` creates one pod, follows it to its end, and copies its log and files.
//! - `engine` implements the engine interface: effects in, reports out.

mod admission;
pub mod api;
mod attempt;
mod build;
mod cluster;
mod context;
mod engine;
mod gang_progress;
pub mod install;
pub mod json;
mod lease;
mod metadata;
mod neighbours;
mod nodes;
mod objects;
mod placeholders;
mod pod;
pub mod remains;
pub mod uninstall;

pub use cluster::{Cluster, Options};
pub use engine::KubernetesEngine;
pub use lease::InstallationName;
