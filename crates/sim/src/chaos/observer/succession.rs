//! What must hold of jobs that supersede others, and of the snapshots that jobs share.

use ganger_controller::Committed;
use ganger_spec::JobId;

use super::{Check, Known, Observer, require};
use crate::rig::{owner_of, snapshot_of};

fn is_superseded(job: &Known) -> bool {
    job.seen.as_ref().is_some_and(|seen| seen.why.reason.as_deref() == Some("superseded"))
}

impl Observer {
    /// Checks every job, which must just have been looked at.
    pub fn check_succession(&self, committed: &Committed) -> Check {
        for (id, job) in &self.jobs {
            let Some(seen) = &job.seen else { continue };
            let shares_key = |other: &Known| {
                job.spec.supersede == other.spec.supersede
                    && owner_of(&job.spec) == owner_of(&other.spec)
            };
            let newer = self.jobs.range(JobId(id.0 + 1)..).filter(|(_, other)| shares_key(other));
            let mut newer = newer.map(|(id, _)| id);
            if is_superseded(job) {
                let message = seen.why.message.as_deref().unwrap_or_default();
                let is_named = newer.any(|newer| message.contains(&format!("job {newer} (")));
                require!(
                    job.spec.supersede.is_some() && is_named,
                    "job {id} was superseded by no newer job with its key"
                );
            } else if job.spec.supersede.is_some() && seen.run == 1 && seen.verdict.is_none() {
                require!(
                    newer.next().is_none(),
                    "job {id} goes on beside a job that supersedes it"
                );
            }
            let mut deleted = committed.unused_snapshots.iter();
            let is_lost = deleted.any(|snapshot| snapshot_of(&job.spec).as_ref() == Some(snapshot));
            require!(!is_lost, "the snapshot of job {id} was deleted");
        }
        Ok(())
    }
}
