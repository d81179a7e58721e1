//! An attempt's GPUs, as a runtime and its container name them.

use std::fs;

use ganger_spec::Env;

use super::runtime::Runtime;
use crate::{
    gpu::is_mig_instance,
    variables::{GPU_VARIABLE, UUIDS_VARIABLE},
};

/// Where runtimes look for the specifications of the Container Device Interface.
const CDI_FOLDERS: [&str; 2] = ["/etc/cdi", "/var/run/cdi"];

/// Changes an attempt's own variables to what is right inside a container, and returns the names
/// by which to ask the runtime for the devices.
pub fn take_gpus(own: &mut Env, runtime: &Runtime, is_privileged: bool) -> Vec<String> {
    let list = |name| -> Vec<String> {
        own.get(name).map_or("", String::as_str).split_terminator(',').map(String::from).collect()
    };
    let ids = list(GPU_VARIABLE);
    let uuids = list(UUIDS_VARIABLE);
    if ids.is_empty() {
        return ids;
    }
    // A privileged container sees all of the machine's devices, and any other only its own.
    if !is_privileged {
        own.insert(GPU_VARIABLE.into(), renumbered(&ids));
    }
    // A UUID is right even if the runtime sees more devices than the server does. But before
    // version 1.15, NVIDIA's toolkit gave them to no CDI device.
    if uuids.is_empty() || (runtime.is_podman() && !are_known_to_cdi(&uuids)) { ids } else { uuids }
}

fn renumbered(ids: &[String]) -> String {
    let inside = |(position, id): (usize, &String)| {
        if is_mig_instance(id) { id.clone() } else { position.to_string() }
    };
    ids.iter().enumerate().map(inside).collect::<Vec<_>>().join(",")
}

fn are_known_to_cdi(uuids: &[String]) -> bool {
    let files = CDI_FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten();
    let specs: String = files.flat_map(|file| fs::read_to_string(file.path())).collect();
    uuids.iter().all(|uuid| specs.contains(uuid))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the runtime is asked for, and what the container is told.
    fn taken(runtime: &str, ids: &str, uuids: &str, is_privileged: bool) -> [String; 2] {
        let mut own =
            Env::from([(GPU_VARIABLE.into(), ids.into()), (UUIDS_VARIABLE.into(), uuids.into())]);
        let asked = take_gpus(&mut own, &Runtime::new(runtime.into(), &Env::new()), is_privileged);
        [asked.join(","), own[GPU_VARIABLE].clone()]
    }

    #[test]
    fn gpus_are_numbered_as_the_container_sees_them() {
        assert_eq!(taken("docker", "2,5", "GPU-x,GPU-y", false), ["GPU-x,GPU-y", "0,1"]);
        assert_eq!(taken("docker", "2,5", "GPU-x,GPU-y", true), ["GPU-x,GPU-y", "2,5"]);
        assert_eq!(taken("podman", "2,5", "GPU-x,GPU-y", false), ["2,5", "0,1"]);
        assert_eq!(taken("podman", "GPU-x", "", false), ["GPU-x", "0"]);
        assert_eq!(taken("podman", "MIG-z", "MIG-z", false), ["MIG-z", "MIG-z"]);
        assert_eq!(taken("docker", "", "", false), ["", ""]);
    }
}
