//! What this machine offers to a server that is started on demand.

use ganger_api::{MemoryLimits, Supervision};
use ganger_linux::systemd::Manager;

use crate::{cgroup::CgroupSource, gpu};

/// How a server that is started on demand would supervise tasks, and the GPUs that it would hand
/// out.
pub struct Survey {
    pub supervision: Supervision,
    pub gpus: Vec<String>,
}

/// Looks at the machine without starting a server. `gpus` is the number that the configuration
/// declares.
pub fn survey(gpus: Option<u16>) -> Survey {
    let supervision = if Manager::of_this_account().is_some_and(Manager::delegates_memory) {
        Supervision { memory_limits: MemoryLimits::Cgroup, holds_trees: true, unit: None }
    } else {
        let cgroups = CgroupSource::find();
        cgroups.release();
        cgroups.describe()
    };
    Survey { supervision, gpus: gpu::on_demand(gpus) }
}
