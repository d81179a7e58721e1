//! What a process cannot gain by itself, and so can give to no child: higher hard limits, more
//! groups, and a better priority.

use std::{collections::BTreeSet, fs};

use rustix::process::{Pid, geteuid, getgroups, getpriority_process};

use super::{
    Peer,
    limits::{RESOURCES, own_limit},
};

/// How another process of this account falls short of this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shortfall {
    Groups,
    Limits,
    Priority,
}

impl Shortfall {
    /// `None` if the process has all that this one has, or has more of something.
    pub fn of(pid: Pid) -> Option<Self> {
        let settings = Peer { pid: pid.as_raw_pid(), uid: geteuid().as_raw() }.settings()?;
        let limits =
            RESOURCES.map(|(name, resource, _)| (own_limit(resource), settings.limit(name)));
        let own_groups: BTreeSet<u32> = getgroups().ok()?.iter().map(|gid| gid.as_raw()).collect();
        let groups = groups_of(pid)?;
        let own_nice = getpriority_process(None).ok()?;
        let nice = getpriority_process(Some(pid)).ok()?;

        let is_ahead = limits.iter().any(|(own, theirs)| theirs.exceeds(*own))
            || !groups.is_subset(&own_groups)
            || nice < own_nice;
        if is_ahead {
            None
        } else if groups != own_groups {
            Some(Self::Groups)
        } else if limits.iter().any(|(own, theirs)| own.exceeds(*theirs)) {
            Some(Self::Limits)
        } else if nice > own_nice.max(0) {
            Some(Self::Priority)
        } else {
            None
        }
    }
}

fn groups_of(pid: Pid) -> Option<BTreeSet<u32>> {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).ok()?;
    let listed = status.lines().find_map(|line| line.strip_prefix("Groups:"))?;
    listed.split_whitespace().map(|gid| gid.parse().ok()).collect()
}
