//! Ganger as the operator of a real cluster, driven by `kubectl`. Each test's server has only the
//! rights that `ganger install --operator` grants.

mod batch;
mod history;
mod kubeflow;
mod migration;
mod rig;
mod volcano;
