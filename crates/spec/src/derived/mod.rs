//! What can be worked out from the model without changing it.

pub mod calendar;
pub mod graph;
pub mod processes;
pub mod replicas;
pub mod shell;
pub mod tensorflow;
pub mod workdir;
pub mod worlds;
