//! The small languages of Slurm's options: times, sizes, indexes, ids, hosts and file names.

mod date;
mod dependency;
mod duration;
mod export;
mod gres;
pub mod hosts;
mod indexes;
mod job_name;
mod memory;
mod pattern;
mod signal;
mod status;

pub use self::{
    date::{Tense, format_date, parse_date},
    dependency::{Dependencies, Dependency, Join, Kind},
    duration::{Elapsed, TimeLimit},
    export::{Export, Inherited},
    gres::{Gres, parse_gpu_count},
    indexes::{ArraySpec, MOST_ELEMENTS, format_indexes, parse_indexes},
    job_name::{JobName, StepId},
    memory::Mebibytes,
    pattern::{FileName, Names},
    signal::{Signal, Warning},
    status::Status,
};

/// The items of a list with commas between them.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// A number that is only digits. `parse` alone would take a sign too.
pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) { text.parse().ok() } else { None }
}
