//! What is measured. Each measure prints its tables, and returns its findings against the targets.

pub mod backlog;
pub mod growth;
pub mod load;
pub mod memory;
pub mod parts;
pub mod slurm;
pub mod speed;
