//! What this machine offers to a server that is started from here.

use crate::{cgroup::Hierarchy, gpu::Gpus};

pub struct Survey {
    pub limits_memory: bool,
    /// A cgroup can hold all of an attempt's processes, whatever user they become.
    pub holds_trees: bool,
    pub gpus: Vec<String>,
}

pub fn survey() -> Survey {
    let cgroups = Hierarchy::claim();
    let (limits_memory, holds_trees) = (cgroups.limits_memory(), cgroups.holds_trees());
    cgroups.release();
    Survey { limits_memory, holds_trees, gpus: Gpus::find(None).ids }
}
