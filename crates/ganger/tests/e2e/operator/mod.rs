//! Ganger as the operator of a real cluster, driven by `kubectl`. Each test's server has only the
//! rights that `ganger install --operator` grants.

mod batch;
mod eviction;
mod history;
mod kubeflow;
mod managed_by;
mod migration;
mod phases;
mod queues;
mod resize;
mod restarts;
mod rig;
mod takeover;
mod volcano;
