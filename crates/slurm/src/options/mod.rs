//! From command lines, variables and directives to a [`Request`].

pub mod getopt;
mod request;
mod script;
mod shape;
mod tables;

pub use self::{
    request::{Files, GpuBinding, Request},
    script::{Script, has_directives},
    shape::{Memory, Shape},
    tables::Submitter,
};
