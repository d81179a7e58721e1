//! Finds Ganger's server, and calls its API.

pub mod folder;
pub mod net;

pub use folder::{Home, Setup, SharedFolder};
