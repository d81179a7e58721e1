//! What must hold of a resize: the replicas that stay go on, and the rest stop.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ganger_controller::Committed;
use ganger_core::{AttemptId, Change, Effect, Outcome, Report, Start, StopCause};
use ganger_spec::{JobId, JobSpec, TaskIx};

use super::{Check, Observer, require};
use crate::{
    engine::Engine,
    rig::{Label, Request},
};

/// The resizes that were sent, any of which may have taken effect.
#[derive(Default)]
pub struct Resizes {
    /// The fewest replicas that each task of a resized job may have had.
    fewest: BTreeMap<JobId, Vec<u64>>,
    /// Jobs whose size has not been read from the store since a resize was sent.
    in_doubt: BTreeSet<JobId>,
    /// Attempts of replicas that a resize kept, and that were told to stop in its step.
    suspects: BTreeSet<(JobId, TaskIx, u32, u32)>,
}

fn is_surplus(job: &JobSpec, start: &Start) -> bool {
    u64::from(start.index) >= job.tasks[start.task.at()].replica_count()
}

impl Resizes {
    pub fn sent(&mut self, id: JobId, old: &JobSpec, new: &JobSpec) {
        let sizes =
            |job: &JobSpec| Vec::from_iter(job.tasks.values().map(|task| task.replica_count()));
        let fewest = self.fewest.entry(id).or_insert_with(|| sizes(old));
        for (fewest, size) in fewest.iter_mut().zip(sizes(new)) {
            *fewest = size.min(*fewest);
        }
        self.in_doubt.insert(id);
    }

    /// Has the job read from the store again, after a request that may have changed it.
    pub fn doubt(&mut self, id: JobId) {
        self.in_doubt.insert(id);
    }

    pub fn is_in_doubt(&self, id: JobId) -> bool {
        self.in_doubt.contains(&id)
    }

    pub fn may_have_changed(&self, id: JobId) -> bool {
        self.fewest.contains_key(&id)
    }

    /// Whether the replica may have been taken away, and so may have begun afresh.
    pub fn may_have_removed(&self, job: JobId, task: TaskIx, index: u32) -> bool {
        self.fewest.get(&job).is_some_and(|fewest| u64::from(index) >= fewest[task.at()])
    }
}

impl Observer {
    pub fn learn_size(&mut self, id: JobId, stored: &JobSpec) {
        self.resizes.in_doubt.remove(&id);
        self.jobs.get_mut(&id).expect("a known job").spec = Arc::new(stored.clone());
    }

    pub fn check_acknowledged_resize(&self, request: &Request) -> Check {
        if let Request::Resize(id, spec) = request {
            require!(*self.jobs[id].spec == **spec, "job {id} forgot its resize");
        }
        Ok(())
    }

    /// Checks a commit, before its effects are carried out. Attempts up to `last_stored` were decided
    /// earlier.
    pub fn check_resizes(
        &mut self,
        committed: &Committed,
        last_stored: AttemptId,
        reports: &[Report],
        engine: &Engine,
    ) -> Check {
        for effect in &committed.effects {
            if let Effect::Start(start) = effect
                && start.attempt > last_stored
            {
                let is_wanted = !is_surplus(&self.jobs[&start.job].spec, start);
                require!(is_wanted, "{} was started after it was taken away", Label(start));
            }
        }
        for change in &committed.changes {
            match change {
                Change::Resized(id, _) => self.check_stops(*id, committed, reports, engine)?,
                Change::Attempt { job, task, index, number, record } => {
                    let is_suspect =
                        self.resizes.suspects.contains(&(*job, *task, *index, *number));
                    let is_wronged = match record.outcome {
                        Outcome::Interrupted(StopCause::Removed) => {
                            !self.resizes.may_have_removed(*job, *task, *index)
                        }
                        Outcome::Interrupted(StopCause::Displaced) => is_suspect,
                        _ => false,
                    };
                    require!(!is_wronged, "a resize of job {job} stopped a replica that it keeps");
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_stops(
        &mut self,
        id: JobId,
        committed: &Committed,
        reports: &[Report],
        engine: &Engine,
    ) -> Check {
        // Otherwise the step may have had another reason to stop an attempt, or none to stop it again.
        let job = &self.jobs[&id].spec;
        if !reports.is_empty() || self.has_lost_orders || self.a_node_fell_silent {
            return Ok(());
        }
        // A process that is given up on takes its job's hold with it, and its time may come now.
        let is_stuck =
            engine.held.values().any(|held| held.start.job == id && held.excuse.is_some());
        for (attempt, start) in engine.unexcused().filter(|(_, start)| start.job == id) {
            if engine.held[&attempt].stop_ordered {
                continue;
            }
            let stops = |effect: &Effect| matches!(effect, Effect::Stop(id, _) if *id == attempt);
            let is_stopped = committed.effects.iter().any(stops);
            // A pod that has not begun may have lost its node to another.
            let is_proposal = start.placing.is_some() && !self.lives.contains_key(&attempt);
            if is_surplus(job, start) {
                require!(is_stopped, "{} runs on, though it was taken away", Label(start));
            } else if is_stopped && !is_stuck && !is_proposal && job.all_policies().next().is_none()
            {
                self.resizes.suspects.insert((id, start.task, start.index, start.number));
            }
        }
        Ok(())
    }
}
