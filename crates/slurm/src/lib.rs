//! Slurm's commands and batch scripts, as ordinary jobs of a Ganger server on this machine.
//!
//! All of this is a translation over the client crate: the server knows nothing of Slurm. A job of
//! Slurm's is one job of Ganger's, with the same id, and so is each element of an array.
//!
//! The parts, from the bottom up:
//!
//! - `error`, `print`, `names`: failures, output, and the commands that there are.
//! - `values`: the small languages of Slurm's options.
//! - `process`: child processes and signals.
//! - `options`: from command lines, variables and directives to a request.
//! - `table`: laying out rows.
//! - `job`: the labels and variables that make a job one of Slurm's.
//! - `real`: what a real Slurm has allocated to this process.
//! - `records`: jobs as Slurm would see them.
//! - `submit`: from a request to jobs.
//! - `allocation`: the supervisor, which is a running job's task.
//! - `step`: the tasks of an `srun`.
//! - `commands`: the commands themselves.

mod allocation;
mod commands;
mod error;
mod job;
mod names;
mod options;
mod print;
mod process;
mod real;
mod records;
mod step;
mod submit;
mod table;
mod values;

pub use self::{
    commands::{Frontend, read_script, run},
    error::Error,
    job::variables::forget_allocation,
    names::NAMES,
    options::has_directives,
    real::Allotment,
    submit::{Site, Translation},
};
