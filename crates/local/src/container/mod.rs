//! Containers, through the command line of Podman or Docker.

mod arguments;
mod dock;
mod find;
mod network;
mod probe;
mod running;
mod runtime;

pub use self::{
    arguments::{Berth, Bind, Recipe, visible_devices},
    dock::{Dock, label, remove_all},
    find::find_runtime,
    network::{MOST_FIXED_ADDRESSES, Network},
    probe::{PROBE_ARG, probe_main},
    running::Container,
    runtime::{Runtime, is_shared_helper},
};
