//! The two ways in which Slurm's commands lay out rows.

mod format;
mod report;

pub use self::{
    format::{Field, Format},
    report::{Column, Layout, Report},
};
