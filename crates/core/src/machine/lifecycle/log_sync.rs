//! Getting a job's log onto the disk before the job is final.
//!
//! Engines write logs without syncing them. When a run has no attempt left, the core asks for one
//! sync, and ends the run once that is reported. None of this is stored: a restored core takes
//! the log of every run that has had an attempt to be unsynced.

use ganger_spec::{JobId, Span};

use crate::{Cause, Core, Effect, Job, Run, Time, Verdict};

/// How long a sync may take before the job ends without it, and so without success.
const SYNC_TIMEOUT: Span = Span::secs(600);

/// Whether all that a run has written to its log is on the disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogState {
    /// Nothing is left to wait for: the run wrote nothing, or its sync is over.
    Settled,
    Unsynced,
    Syncing {
        deadline: Time,
    },
}

impl LogState {
    pub(crate) fn of_restored(run: &Run) -> Self {
        if run.ran && run.ended.is_none() { Self::Unsynced } else { Self::Settled }
    }

    pub(super) fn deadline(self) -> Option<Time> {
        match self {
            Self::Syncing { deadline } => Some(deadline),
            Self::Settled | Self::Unsynced => None,
        }
    }
}

impl Job {
    pub(super) fn check_sync_deadline(&mut self, now: Time) {
        if self.log.deadline().is_some_and(|deadline| deadline <= now) {
            self.end_sync(Err(format!("the disk did not answer within {SYNC_TIMEOUT}")));
        }
    }

    fn end_sync(&mut self, outcome: Result<(), String>) {
        self.log = LogState::Settled;
        if let Err(error) = outcome {
            self.deny_success(Verdict::Failed, Cause::LogNotKept(error));
        }
    }
}

impl Core {
    /// Returns whether the job's log lets it end, and asks for a sync if it needs one.
    pub(super) fn sync_log(&mut self, id: JobId) -> bool {
        let job = self.jobs.get_mut(&id).expect("a live job");
        if job.log == LogState::Unsynced {
            job.log = LogState::Syncing { deadline: self.now + SYNC_TIMEOUT };
            self.output.effects.push(Effect::SyncLog { job: id, run: job.record.run.number });
        }
        job.log == LogState::Settled
    }

    pub(super) fn log_synced(&mut self, id: JobId, run: u32, outcome: Result<(), String>) {
        let is_awaited = self.job(id).is_some_and(|job| {
            job.record.run.number == run && matches!(job.log, LogState::Syncing { .. })
        });
        if is_awaited {
            self.job_mut(id).end_sync(outcome);
        }
    }
}
