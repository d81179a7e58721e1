//! What a process inherits besides its folder and its variables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A umask and resource limits, as a submitter had them and as its tasks get them. The core only
/// carries them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessSettings {
    pub umask: Umask,
    /// A resource that is missing has no limit.
    pub limits: BTreeMap<Ulimit, Limit>,
}

/// The permission bits that new files do not get.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Umask(pub u32);

/// A resource that setrlimit(2) limits, by the name that limits.conf(5) has for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ulimit {
    Cpu,
    Fsize,
    Data,
    Stack,
    Core,
    Rss,
    Nproc,
    Nofile,
    Memlock,
    As,
    Locks,
    Sigpending,
    Msgqueue,
    Nice,
    Rtprio,
    Rttime,
}

/// A soft and a hard limit, in the kernel's units. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

impl ProcessSettings {
    pub fn limit(&self, resource: Ulimit) -> Limit {
        self.limits.get(&resource).copied().unwrap_or_default()
    }

    pub fn set_limit(&mut self, resource: Ulimit, limit: Limit) {
        if limit == Limit::default() {
            self.limits.remove(&resource);
        } else {
            self.limits.insert(resource, limit);
        }
    }
}

impl Limit {
    /// This limit, with neither value above `ceiling`.
    pub fn at_most(self, ceiling: Option<u64>) -> Self {
        let cap = |value: Option<u64>| value.into_iter().chain(ceiling).min();
        Self { soft: cap(self.soft), hard: cap(self.hard) }
    }

    /// Whether the hard limit allows more than `other`'s does.
    pub fn exceeds(self, other: Self) -> bool {
        self.hard.unwrap_or(u64::MAX) > other.hard.unwrap_or(u64::MAX)
    }
}
