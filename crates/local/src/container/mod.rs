//! Containers, through the command line of Podman or Docker.
//!
//! [`Runtime`] makes the calls, [`PodContainers`] creates an attempt's containers, and
//! [`Container`] follows one of them to its end.

mod arguments;
mod as_root;
mod containers;
mod devices;
mod find;
mod host_address;
mod image;
mod meter;
mod network;
mod owners;
mod probe;
mod removal;
mod root_action;
mod running;
mod runtime;

pub use self::{
    arguments::{Bind, ContainerSpec, NetworkConfig, PublishedPort},
    as_root::Streams,
    containers::PodContainers,
    devices::take_gpus,
    find::find_runtime,
    network::{MAX_FIXED_ADDRESSES, Network},
    probe::{PROBE_ARG, probe_main},
    removal::{label, remove_all},
    root_action::{ROOT_ACTION_ARG, RootAction, delete_after_containers, root_action_main},
    running::Container,
    runtime::{Runtime, is_podman},
};
