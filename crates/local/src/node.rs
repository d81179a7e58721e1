//! What this machine offers, and which life of it this is.

use std::{
    collections::BTreeMap,
    env, fs,
    hash::{BuildHasher, RandomState},
    io,
    path::Path,
    thread,
};

use ganger_core::{Incarnation, NodeInfo};
use ganger_spec::{Bytes, Milli, Name};
use serde::{Deserialize, Serialize};

use crate::{cgroup, process::BootId};

/// Overrides of what is detected.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capacity {
    pub cpus: Option<Milli>,
    pub memory: Option<Bytes>,
    /// There are none unless they are declared.
    pub gpus: Option<u16>,
    pub named: BTreeMap<Name, Milli>,
}

pub fn describe(capacity: Capacity, run_dir: &Path) -> io::Result<NodeInfo> {
    let cpus = || Milli::whole(thread::available_parallelism().map_or(1, |n| n.get() as u64));
    let visible = env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
    Ok(NodeInfo {
        // Not the host name, which can change under running tasks.
        name: Name::resembling("local"),
        incarnation: Incarnation(BootId::current()?.digest() ^ token(run_dir)?),
        cpu: capacity.cpus.unwrap_or_else(cpus),
        memory: capacity.memory.unwrap_or_else(memory),
        gpus: gpu_ids(capacity.gpus.unwrap_or(0), &visible),
        named: capacity.named,
    })
}

/// A number that the operating system's random source makes unpredictable.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn memory() -> Bytes {
    let info = rustix::system::sysinfo();
    let installed = Bytes((info.totalram as u128 * u128::from(info.mem_unit)) as u64);
    cgroup::own_memory_limit().map_or(installed, |limit| limit.min(installed))
}

fn gpu_ids(declared: u16, visible: &str) -> Vec<String> {
    if visible.trim().is_empty() {
        return (0..declared).map(|id| id.to_string()).collect();
    }
    // CUDA, too, reads the list up to its first invalid entry, such as `-1`.
    let ids = visible.split(',').map(str::trim);
    let valid = ids.take_while(|id| !id.is_empty() && !id.starts_with('-'));
    valid.take(declared.into()).map(str::to_owned).collect()
}

/// Kept beside the journals, so that whatever wipes those also makes a new incarnation.
fn token(run_dir: &Path) -> io::Result<u64> {
    let path = run_dir.join("incarnation");
    let kept = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        outcome => outcome?,
    };
    if let Ok(bytes) = kept.try_into() {
        return Ok(u64::from_le_bytes(bytes));
    }
    let token = random();
    fs::write(&path, token.to_le_bytes())?;
    Ok(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inherited_devices_bound_and_name_the_declared_gpus() {
        assert_eq!(gpu_ids(2, ""), ["0", "1"]);
        assert_eq!(gpu_ids(2, "4, GPU-8f,6"), ["4", "GPU-8f"]);
        assert_eq!(gpu_ids(8, "3"), ["3"]);
        assert!(gpu_ids(2, "-1").is_empty());
        assert!(gpu_ids(0, "0,1").is_empty());
    }

    #[test]
    fn the_incarnation_lasts_as_long_as_its_folder() {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let of = |dir: &Path| describe(Capacity::default(), dir).unwrap().incarnation;
        assert_eq!(of(first.path()), of(first.path()));
        assert_ne!(of(first.path()), of(second.path()));
    }
}
