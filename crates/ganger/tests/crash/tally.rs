//! What the killer did and what the audits saw, which shows how hard a run really was.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{Mutex, PoisonError},
};

use ganger_api::JobState;
use ganger_spec::JobId;

use crate::{
    evidence::{AttemptKey, KeeperId},
    killer::Kill,
};

#[derive(Default)]
pub struct Tally {
    /// No more kills will come.
    pub finished: bool,
    kills: BTreeMap<Kill, Landings>,
    /// Those that no loss has been put down to yet.
    pub killed_keepers: HashSet<KeeperId>,
    pub outlived_a_server: HashSet<AttemptKey>,
    pub servers_killed_in_recovery: u64,
    pub jobs: BTreeMap<JobId, JobState>,
    pub attempts: u64,
    pub failed: u64,
    pub stopped: u64,
    pub adopted: u64,
    pub lost: u64,
    pub lost_after_finishing: u64,
    pub replicas_lost_too_often: u64,
}

#[derive(Default)]
struct Landings {
    total: usize,
    under_load: usize,
    attempts_running: usize,
}

impl Tally {
    pub fn count_kill(&mut self, kill: Kill, running: HashSet<AttemptKey>) {
        let landings = self.kills.entry(kill).or_default();
        landings.total += 1;
        landings.under_load += usize::from(!running.is_empty());
        landings.attempts_running += running.len();
        if kill == Kill::Server {
            self.outlived_a_server.extend(running);
        }
    }
}

/// Tells the users to stop, even if the killer panics.
pub struct FinishOnDrop<'a>(pub &'a Mutex<Tally>);

impl Drop for FinishOnDrop<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).finished = true;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "killed      times  with tasks running  mean tasks running")?;
        for (kill, Landings { total, under_load, attempts_running }) in &self.kills {
            let (kill, mean) = (format!("{kill:?}"), *attempts_running as f64 / *total as f64);
            writeln!(f, "{kill:<10} {total:>6} {under_load:>19} {mean:>19.1}")?;
        }
        let jobs = |state| self.jobs.values().filter(|own| **own == state).count() as u64;
        let counts = [
            (self.servers_killed_in_recovery, "servers killed before they were ready"),
            (jobs(JobState::Succeeded), "jobs succeeded"),
            (jobs(JobState::Failed), "jobs failed"),
            (jobs(JobState::Cancelled), "jobs cancelled"),
            (self.attempts, "attempts"),
            (self.adopted, "attempts outlived a server, and were adopted"),
            (self.failed, "attempts failed with their own exit code"),
            (self.stopped, "attempts stopped by Ganger"),
            (self.lost, "attempts lost with their keeper"),
            (self.lost_after_finishing, "of those had finished their work"),
            (self.replicas_lost_too_often, "replicas failed for being lost too often"),
        ];
        counts.iter().try_for_each(|(count, what)| writeln!(f, "{count:>7} {what}"))
    }
}
