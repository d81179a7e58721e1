//! Finding the attempts that run, and their processes.

use std::{collections::BTreeSet, fs::File, time::Duration};

use ganger_engine::AttemptId;
use ganger_spec::{Bytes, JobId};
use rustc_hash::FxHashMap;

use crate::{
    cgroup::MemoryCgroup,
    process::{self, Footprint, Process, Stat},
    protocol::{KeeperDir, Progress, journal},
};

/// The attempts that run now, by their keepers. A keeper runs one attempt at a time, so all that
/// descends from it is that attempt's.
pub struct RunningAttempts(FxHashMap<Process, RunningAttempt>);

pub struct RunningAttempt {
    pub id: AttemptId,
    pub job: JobId,
    /// The cgroup that its processes are in, if it has a memory limit.
    cgroup: Option<MemoryCgroup>,
}

/// The processes of one attempt, at one moment.
pub struct Tree<'a> {
    pub attempt: &'a RunningAttempt,
    pids: Vec<i32>,
    /// Their processor time, with their keeper's, which takes over that of any that it reaps.
    pub total_time: Duration,
}

impl RunningAttempts {
    pub fn find(keepers: &KeeperDir) -> Self {
        let running_under = |keeper| {
            let contents = journal::read(&File::open(keepers.journal(keeper)).ok()?).ok()?;
            let header = contents.header.filter(|header| header.keeper.is_running())?;
            let mut entries = contents.entries.iter();
            let entry =
                entries.find(|entry| matches!(entry.status.progress, Progress::Running(_)))?;
            let cgroup = header.cgroups.memory;
            Some((
                header.keeper,
                RunningAttempt { id: entry.status.attempt, job: entry.job, cgroup },
            ))
        };
        Self(keepers.keepers().into_iter().flatten().filter_map(running_under).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ids(&self) -> BTreeSet<AttemptId> {
        self.0.values().map(|attempt| attempt.id).collect()
    }

    pub fn of_process(&self, pid: u32) -> Option<&RunningAttempt> {
        process::lineage(pid).find_map(|ancestor| self.0.get(&ancestor))
    }

    /// Each attempt's processes, in the same order at every call.
    pub fn trees(&self) -> Vec<Tree<'_>> {
        let mut trees = Vec::new();
        let mut positions = FxHashMap::default();
        for (keeper, attempt) in &self.0 {
            let stat = Stat::read(keeper.pid().as_raw_pid());
            let total_time = stat.map(|stat| stat.total_time).unwrap_or_default();
            positions.insert(Some(keeper.pid()), trees.len());
            trees.push(Tree { attempt, pids: Vec::new(), total_time });
        }
        let found = process::trees(|stat| positions.contains_key(&stat.parent));
        for stat in found.unwrap_or_default() {
            let Some(&position) = positions.get(&stat.parent) else { continue };
            positions.insert(Some(stat.process.pid()), position);
            trees[position].pids.push(stat.process.pid().as_raw_pid());
            trees[position].total_time += stat.total_time;
        }
        trees
    }
}

impl Tree<'_> {
    /// The memory that counts towards the attempt's limit.
    pub fn memory(&self) -> Bytes {
        let in_cgroup = self.attempt.cgroup.as_ref().map(MemoryCgroup::in_use);
        if let Some(used @ Bytes(1..)) = in_cgroup {
            return used;
        }
        let footprint = Footprint::of_processes(&self.pids);
        if self.pids.len() > 1 { footprint.proportional() } else { footprint.upper_bound() }
    }
}
