//! The small values that jobs are made of. None of them knows what a job or a task is.

pub mod budget;
pub mod command;
pub mod condition;
pub mod exit_codes;
pub mod home;
pub mod indexes;
pub mod items;
pub mod json_size;
pub mod name;
pub mod network;
pub mod path_template;
pub mod patterns;
pub mod problem;
pub mod reference;
pub mod resources;
pub mod signal;
pub mod snapshot;
pub mod text;
pub mod units;
