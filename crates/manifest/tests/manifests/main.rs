//! Manifests in, jobs and diagnostics out.

mod batch;
mod files;
mod guards;
mod job_set;
mod kubeflow;
mod mpi;
mod mutation;
mod names;
mod pod;
mod remote_exec;
mod support;
mod volcano;
mod volcano_kinds;
