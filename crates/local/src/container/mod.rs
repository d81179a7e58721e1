//! Containers, through the command line of Podman or Docker.

mod arguments;
mod as_root;
mod chore;
mod devices;
mod dock;
mod find;
mod host_address;
mod image;
mod meter;
mod network;
mod owners;
mod probe;
mod running;
mod runtime;

pub use self::{
    arguments::{Berth, Bind, Recipe},
    as_root::Streams,
    chore::{CHORE_ARG, Chore, chore_main, delete_after_containers},
    devices::take_gpus,
    dock::{Dock, label, remove_all},
    find::find_runtime,
    meter::Meter,
    network::{MOST_FIXED_ADDRESSES, Network},
    probe::{PROBE_ARG, probe_main},
    running::Container,
    runtime::{Runtime, is_shared_helper},
};
