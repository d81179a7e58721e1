//! MPIJob, whose two versions differ in how the launcher reaches the workers.

pub mod v1;
pub mod v2;

use ganger_spec::{Action, File, FileSet, Name, Policy, Reference, Trigger};
use serde_json::{Value, json};

use super::Roles;
use crate::{
    builder::JobBuilder,
    catalog::file,
    pod::{Containers::Main, Pod},
};

const HOSTFILE: &str = "/etc/mpi/hostfile";

/// Where ranks run, and how many on each host: what MPI calls its slots.
struct Hosts {
    names: Vec<Reference>,
    slots: u32,
}

impl Hosts {
    /// Lists the hosts, and hides the GPUs from a launcher that runs no rank.
    fn of(builder: &JobBuilder, roles: &mut Roles, lists_launcher: bool) -> Self {
        let mut names = Vec::new();
        for role in roles.iter_mut() {
            if role.name == "worker" {
                role.pod.task.hosts_for = Some(Name::resembling("launcher"));
                role.pod.task.policies.push(Policy::new(Trigger::Evicted, Action::FailJob));
            } else if !lists_launcher {
                role.pod.add_env(Main, "NVIDIA_VISIBLE_DEVICES", "");
                role.pod.add_env(Main, "NVIDIA_DRIVER_CAPABILITIES", "");
                continue;
            }
            names.extend((0..role.pod.replicas).map(|index| role.host(index)));
        }
        Self { names, slots: builder.spec.get("slotsPerWorker").count_from(1).unwrap_or(1) }
    }

    /// The hostfile, with `separator` before each count of slots, and the script that prints the
    /// hosts. On the host the launcher runs every rank itself.
    fn files(&self, separator: &str, script_has_slots: bool) -> FileSet {
        let slots = self.slots;
        let total = self.names.len().max(1) as u64 * u64::from(self.slots);
        let lines = self.names.iter().map(|name| format!("{name}{separator}{slots}\n"));
        let hostfile = File {
            on_host: Some(format!("127.0.0.1{separator}{total}\n")),
            ..file(lines.collect::<String>())
        };
        let suffix = if script_has_slots { format!(":{slots}") } else { String::new() };
        let lines: String =
            self.names.iter().map(|name| format!("echo {name}{suffix}\n")).collect();
        let script = File {
            on_host: Some(format!("#!/bin/sh\necho 127.0.0.1:{total}\n")),
            ..file(format!("#!/bin/sh\n{lines}"))
        };
        [("hostfile".into(), hostfile), ("discover_hosts.sh".into(), script)].into()
    }
}

fn config_volume(name: &str, keys: &[&str]) -> Value {
    let mode = |key: &str| if key.ends_with(".sh") { 0o555 } else { 0o444 };
    let items: Vec<_> =
        keys.iter().map(|key| json!({"key": key, "path": key, "mode": mode(key)})).collect();
    json!({"name": "mpi-job-config", "configMap": {"name": name, "items": items}})
}

fn at(path: &str) -> Value {
    json!({"mountPath": path})
}

/// Whether the main container's `key` is a list with nothing in it, or is left out.
fn lacks(pod: &Pod, key: &str) -> bool {
    let value = &pod.main_container()[key];
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}
