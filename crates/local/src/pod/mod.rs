//! Pods: attempts that are more than one plain process, such as those with containers, init steps,
//! ports, mounts or outputs.
//!
//! This part describes a pod, and has what the pods of one job share. A [runner](crate::runner)
//! carries the description out.

mod job_resources;
mod peer_table;
mod ports;
mod rewrite;
mod spec;
mod transfers;

pub use self::{
    job_resources::JobResources,
    peer_table::{PeerTable, PeerTables, TaskEntry},
    ports::PortBlock,
    rewrite::{Rewriter, is_plain, mount_point, rewritten_paths},
    spec::{PodSpec, job_folder, needs_runner},
    transfers::Transfers,
};
