//! The Kubernetes engine, on the cluster that `$KUBECONFIG` names. `docs/testing.md` says what
//! else these need.

mod bare_nodes;
mod conformance;
mod failover;
mod faults;
mod image;
mod install;
pub mod installations;
mod jobs;
mod logs;
mod mending;
mod notify;
mod objects;
mod obstacles;
mod oidc;
mod pipelines;
mod placement;
mod proxy;
pub mod relay;
pub mod rig;
mod services;
mod snapshots;
mod stuck;
mod tasks;
mod team;
mod verdicts;
pub mod witness;
