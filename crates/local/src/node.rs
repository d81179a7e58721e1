//! What this machine offers as a node, and its incarnation.

use std::{collections::BTreeMap, fs, io, path::Path, thread};

use ganger_engine::{Incarnation, NodeInfo};
use ganger_linux::{BootId, random};
use ganger_spec::{Bytes, Milli, Name, Resources};
use serde::{Deserialize, Serialize};

use crate::{
    cgroup,
    gpu::{self},
};

const NONCE_FILE: &str = "incarnation";

/// Overrides of the resources and labels that are detected.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capacity {
    pub cpus: Option<Milli>,
    pub memory: Option<Bytes>,
    /// Caps the GPUs that are found, or declares them where there are none.
    pub gpus: Option<u16>,
    pub named: BTreeMap<Name, Milli>,
    pub labels: BTreeMap<String, String>,
}

impl Capacity {
    /// What a server that is started on demand would share out, and its node's labels.
    pub fn on_demand(self) -> (Resources, BTreeMap<String, String>) {
        let resources = Resources {
            cpu: Some(self.cpus.unwrap_or_else(cpus)),
            memory: Some(self.memory.unwrap_or_else(memory)),
            gpu: Some(Milli::whole(gpu::on_demand(self.gpus).len() as u64)),
            named: self.named,
        };
        (resources, standard_labels().chain(self.labels).collect())
    }
}

/// The node as the core is told of it. `gpus` are the ids of the devices that are handed out.
pub fn describe(capacity: Capacity, gpus: Vec<String>, run_dir: &Path) -> io::Result<NodeInfo> {
    Ok(NodeInfo {
        // Not the host name, which can change under running tasks.
        name: Name::resembling("local"),
        incarnation: Incarnation(BootId::current()?.digest() ^ nonce(run_dir)?),
        cpu: capacity.cpus.unwrap_or_else(cpus),
        memory: capacity.memory.unwrap_or_else(memory),
        gpus,
        busy_gpus: Vec::new(),
        shared: None,
        named: capacity.named,
        labels: standard_labels().chain(capacity.labels).collect(),
    })
}

/// The labels by which manifests select nodes.
fn standard_labels() -> impl Iterator<Item = (String, String)> {
    let arch = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "x86" => "386",
        other => other,
    };
    let labels = [("kubernetes.io/os", "linux"), ("kubernetes.io/arch", arch)];
    labels.into_iter().map(|(name, value)| (name.into(), value.into()))
}

pub fn cpus() -> Milli {
    Milli::whole(thread::available_parallelism().map_or(1, |n| n.get() as u64))
}

/// The machine's memory, or the limit of this process's cgroup if that is less.
pub fn memory() -> Bytes {
    let info = rustix::system::sysinfo();
    let installed = Bytes((info.totalram as u128 * u128::from(info.mem_unit)) as u64);
    cgroup::own_memory_limit().map_or(installed, |limit| limit.min(installed))
}

/// Writes the incarnation's file again if it was deleted, and says whether it was. The journals
/// must be put back with it.
pub fn restore_incarnation(run_dir: &Path, incarnation: Incarnation) -> io::Result<bool> {
    let path = run_dir.join(NONCE_FILE);
    let is_missing = !path.exists();
    if is_missing {
        fs::write(path, (incarnation.0 ^ BootId::current()?.digest()).to_le_bytes())?;
    }
    Ok(is_missing)
}

/// A random number that is kept beside the journals, so that whatever wipes those also makes a new
/// incarnation.
fn nonce(run_dir: &Path) -> io::Result<u64> {
    let path = run_dir.join(NONCE_FILE);
    let kept = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        outcome => outcome?,
    };
    if let Ok(bytes) = kept.try_into() {
        return Ok(u64::from_le_bytes(bytes));
    }
    let nonce = random();
    fs::write(&path, nonce.to_le_bytes())?;
    Ok(nonce)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_labels_can_be_overridden() {
        let labels = [("kubernetes.io/arch".into(), "other".into())].into();
        let capacity = Capacity { labels, ..Capacity::default() };
        let dir = tempfile::tempdir().unwrap();
        let labels = describe(capacity, Vec::new(), dir.path()).unwrap().labels;
        assert_eq!(
            [&labels["kubernetes.io/os"], &labels["kubernetes.io/arch"]],
            ["linux", "other"]
        );
    }

    #[test]
    fn the_incarnation_lasts_as_long_as_its_folder() {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let of = |dir: &Path| describe(Capacity::default(), Vec::new(), dir).unwrap().incarnation;
        assert_eq!(of(first.path()), of(first.path()));
        assert_ne!(of(first.path()), of(second.path()));
    }
}
