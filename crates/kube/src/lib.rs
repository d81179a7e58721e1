//! Runs attempts as pods on Kubernetes.
//!
//! The core chooses the node. An attempt's pod is pinned to it (`build`), and the cluster's own
//! scheduler binds it. A finalizer keeps the pod until its end is stored, so the cluster is the
//! engine's only memory: `watch` reads it, and each `attempt` follows its pod.

mod admit;
pub mod api;
mod attempt;
mod build;
mod cluster;
mod engine;
pub mod install;
mod interface;
pub mod json;
mod kind;
mod marks;
mod namesake;
mod needs;
mod nodes;
mod objects;
mod tolerations;
mod visit;
mod watch;
mod world;

pub use cluster::{Cluster, Options};
pub use ganger_spec::kubernetes::is_dns_label;
pub use interface::KubernetesEngine;
