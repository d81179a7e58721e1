//! The kernel's resource limits, and the forms in which it gives them.

use std::collections::BTreeMap;

use ganger_core::{Limit, ProcessSettings, Ulimit, Umask};
use rustix::process::{Resource, Rlimit, getrlimit};

/// Each resource, as the kernel's calls and `/proc/PID/limits` name it.
pub const RESOURCES: [(Ulimit, Resource, &str); 16] = [
    (Ulimit::Cpu, Resource::Cpu, "Max cpu time"),
    (Ulimit::Fsize, Resource::Fsize, "Max file size"),
    (Ulimit::Data, Resource::Data, "Max data size"),
    (Ulimit::Stack, Resource::Stack, "Max stack size"),
    (Ulimit::Core, Resource::Core, "Max core file size"),
    (Ulimit::Rss, Resource::Rss, "Max resident set"),
    (Ulimit::Nproc, Resource::Nproc, "Max processes"),
    (Ulimit::Nofile, Resource::Nofile, "Max open files"),
    (Ulimit::Memlock, Resource::Memlock, "Max locked memory"),
    (Ulimit::As, Resource::As, "Max address space"),
    (Ulimit::Locks, Resource::Locks, "Max file locks"),
    (Ulimit::Sigpending, Resource::Sigpending, "Max pending signals"),
    (Ulimit::Msgqueue, Resource::Msgqueue, "Max msgqueue size"),
    (Ulimit::Nice, Resource::Nice, "Max nice priority"),
    (Ulimit::Rtprio, Resource::Rtprio, "Max realtime priority"),
    (Ulimit::Rttime, Resource::Rttime, "Max realtime timeout"),
];

pub fn own_limit(resource: Resource) -> Limit {
    let Rlimit { current, maximum } = getrlimit(resource);
    Limit { soft: current, hard: maximum }
}

/// Reads the text of `/proc/PID/limits`.
pub fn parse_limits(table: &str, umask: Umask) -> Option<ProcessSettings> {
    let mut settings = ProcessSettings { umask, limits: BTreeMap::new() };
    for (name, _, title) in RESOURCES {
        let row = table.lines().find_map(|line| line.strip_prefix(title))?;
        // What is no number is "unlimited".
        let mut values = row.split_whitespace().map(|word| word.parse().ok());
        settings.set_limit(name, Limit { soft: values.next()?, hard: values.next()? });
    }
    Some(settings)
}
