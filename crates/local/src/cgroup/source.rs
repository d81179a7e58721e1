//! Where the cgroups of keepers come from.

use ganger_api::{MemoryLimits, Supervision};
use ganger_linux::systemd::{Scope, Service};

use super::{Cgroups, hierarchy::Hierarchy};
use crate::{keeper_id::KeeperId, process::DETACHED_MARK};

/// Where an engine's keepers get their cgroups.
#[derive(Debug)]
pub enum CgroupSource {
    /// The cgroups are made beneath the server's own, as far as that is allowed.
    Own(Hierarchy),
    /// The supervisor is started in a scope of systemd's, and makes them there.
    Scope(Scope),
}

impl CgroupSource {
    /// Chooses the source that can limit memory, if either can.
    pub fn find() -> Self {
        // Nobody chose the cgroup of a server that was started on demand.
        let is_detached = std::env::var_os(DETACHED_MARK.0).is_some();
        let scope = match Scope::available() {
            Some(scope) if is_detached => return Self::Scope(scope),
            scope => scope,
        };
        let own = Hierarchy::claim();
        match scope {
            Some(scope) if !own.limits_memory() => Self::Scope(scope),
            _ => Self::Own(own),
        }
    }

    pub fn scope(&self) -> Option<&Scope> {
        match self {
            Self::Own(_) => None,
            Self::Scope(scope) => Some(scope),
        }
    }

    pub fn for_keeper(&self, keeper: KeeperId) -> Cgroups {
        match self {
            Self::Own(hierarchy) => hierarchy.for_keeper(keeper),
            Self::Scope(_) => Cgroups::default(),
        }
    }

    pub fn describe(&self) -> Supervision {
        let (limits_memory, holds_trees) = match self {
            Self::Own(hierarchy) => (hierarchy.limits_memory(), hierarchy.holds_trees()),
            Self::Scope(_) => (true, true),
        };
        Supervision {
            memory_limits: if limits_memory {
                MemoryLimits::Cgroup
            } else {
                MemoryLimits::Measured
            },
            holds_trees,
            unit: Service::own().map(|service| service.name),
        }
    }

    /// Gives up the server's claim on its cgroup. No keeper may remain.
    pub fn release(&self) {
        if let Self::Own(hierarchy) = self {
            hierarchy.release();
        }
    }
}
