//! Finding the cgroup that a process is in.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// Which of the kernel's two cgroup interfaces a hierarchy has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    V1,
    V2,
}

/// The folder of this process's version 2 cgroup.
pub fn own_unified() -> Option<PathBuf> {
    own(Version::V2)
}

/// Whether the memory controller can be enabled beneath a version 2 cgroup.
pub fn offers_memory(cgroup: &Path) -> bool {
    lists_memory(cgroup, "cgroup.controllers")
}

/// Whether one of the cgroup's lists of controllers has the memory controller.
pub fn lists_memory(cgroup: &Path, file: &str) -> bool {
    let list = fs::read_to_string(cgroup.join(file)).unwrap_or_default();
    list.split_whitespace().any(|controller| controller == "memory")
}

/// This process's cgroup in the version 1 memory hierarchy, or in the unified one.
pub fn own(version: Version) -> Option<PathBuf> {
    of_process("self", version)
}

/// The cgroup of a process, which is named by its pid or as `self`.
pub fn of_process(process: &str, version: Version) -> Option<PathBuf> {
    let memberships = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    locate(version, &memberships, &String::from_utf8_lossy(&mounts))
}

/// Finds the folder of a cgroup, given the texts of `/proc/PID/cgroup` and of `mountinfo`.
fn locate(version: Version, memberships: &str, mounts: &str) -> Option<PathBuf> {
    let has_memory = |list: &str| list.split(',').any(|item| item == "memory");
    let cgroup = memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let wanted = match version {
            Version::V1 => has_memory(controllers),
            Version::V2 => controllers.is_empty(),
        };
        // A path that climbs lies outside our cgroup namespace.
        (wanted && !path.starts_with("/..")).then_some(Path::new(path))
    })?;
    mounts.lines().rev().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let kind = filesystem.split(' ').next()?;
        let options = filesystem.rsplit(' ').next()?;
        let wanted = match version {
            Version::V1 => kind == "cgroup" && has_memory(options),
            Version::V2 => kind == "cgroup2",
        };
        let mut fields = mount.split(' ').skip(3);
        let root = fields.next()?;
        let point = fields.next()?;
        wanted.then_some(Path::new(point).join(cgroup.strip_prefix(root).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_found_beneath_the_part_that_is_mounted() {
        let mounts = "\
            30 2 0:3 / /cg/cpu rw - cgroup cgroup rw,cpu\n\
            31 2 0:4 /box /cg/memory rw shared:9 - cgroup cgroup rw,memory\n\
            32 2 0:5 / /cg/unified rw - cgroup2 cgroup2 rw";
        let memberships = "2:cpu:/\n1:memory:/box/inner\n0::/user/a:b";
        assert_eq!(locate(Version::V1, memberships, mounts), Some("/cg/memory/inner".into()));
        assert_eq!(locate(Version::V2, memberships, mounts), Some("/cg/unified/user/a:b".into()));
        assert_eq!(locate(Version::V1, "1:memory:/elsewhere", mounts), None);
        assert_eq!(locate(Version::V2, "0::/../outside", mounts), None);
    }
}
