//! Jobs' logs, of which the engine knows only whether they are on the disk.

use std::collections::BTreeSet;

use ganger_core::Report;
use ganger_spec::JobId;

use super::{Engine, Fact};

/// Which jobs' logs are not on the disk, and the syncs that were asked for.
#[derive(Default)]
pub struct Logs {
    /// Jobs with output that a loss of power would take.
    pub unsynced: BTreeSet<JobId>,
    /// While the disk hangs, the syncs that wait for it, by job and run.
    hung: Option<Vec<(JobId, u32)>>,
    /// Every answer so far, for making up for those that were lost.
    pub(super) answers: Vec<Report>,
}

impl Engine {
    /// Syncs begin from now on, and do not end until [`Self::wake_disk`].
    pub fn hang_disk(&mut self) {
        self.logs.hung.get_or_insert_default();
    }

    /// The syncs that hung end with `outcome`.
    pub fn wake_disk(&mut self, outcome: Result<(), String>) {
        for (job, run) in self.logs.hung.take().unwrap_or_default() {
            self.end_sync(job, run, outcome.clone());
        }
    }

    pub(super) fn sync_log(&mut self, job: JobId, run: u32) {
        match &mut self.logs.hung {
            Some(waiting) => waiting.push((job, run)),
            None => self.end_sync(job, run, Ok(())),
        }
    }

    fn end_sync(&mut self, job: JobId, run: u32, outcome: Result<(), String>) {
        if outcome.is_ok() && self.logs.unsynced.remove(&job) {
            self.facts.push(Fact::LogSynced(job));
        }
        let answer = Report::LogSynced { job, run, outcome };
        self.logs.answers.push(answer.clone());
        self.reports.push(answer);
    }
}
