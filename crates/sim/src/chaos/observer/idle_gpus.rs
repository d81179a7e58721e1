//! An attempt is stopped for idle GPUs when it is reported idle for its queue's limit, and only then.

use std::collections::BTreeMap;

use ganger_controller::Committed;
use ganger_core::{AttemptId, Change, Effect, Fault, Outcome, Report, Start};
use ganger_spec::Span;

use super::{Check, Observer, require};
use crate::{engine::Engine, rig::Label};

/// The longest idle time that the controller has been told of, for each attempt.
#[derive(Default)]
pub struct IdleGpus(BTreeMap<AttemptId, Span>);

impl IdleGpus {
    pub fn note(&mut self, report: &Report) {
        if let Report::GpusSampled { attempt, idle_for, .. } = report {
            let longest = self.0.entry(*attempt).or_default();
            *longest = (*longest).max(*idle_for);
        }
    }
}

impl Observer {
    pub fn check_idle_gpus(
        &self,
        reports: &[Report],
        committed: &Committed,
        engine: &Engine,
    ) -> Check {
        for report in reports {
            if let Report::GpusSampled { attempt, idle_for, .. } = report {
                self.check_is_stopped_if_due(*attempt, *idle_for, committed, engine)?;
            }
        }
        for change in &committed.changes {
            let Change::Attempt { job, task, index, number, record } = change else { continue };
            let (Outcome::Failed(Fault::IdleGpus(limit))
            | Outcome::Retried(Fault::IdleGpus(limit))) = record.outcome
            else {
                continue;
            };
            let mut starts = self.lives_of_task(*job, *task).map(|life| &life.start);
            let start = starts.rfind(|start| (start.index, start.number) == (*index, *number));
            let start = start.ok_or("an attempt that never ran was stopped for idle GPUs")?;
            let label = Label(start);
            let reported = self.idle_gpus.0.get(&start.attempt);
            require!(reported >= Some(&limit), "{label} was not idle for {limit}");
            require!(
                self.jobs[job].was_moved || self.idle_gpu_timeout(start) == Some(limit),
                "{label} was held to {limit}, which is not its queue's idle_gpu_timeout"
            );
        }
        Ok(())
    }

    fn check_is_stopped_if_due(
        &self,
        attempt: AttemptId,
        idle_for: Span,
        committed: &Committed,
        engine: &Engine,
    ) -> Check {
        let life = &self.lives[&attempt];
        let is_in_doubt =
            self.has_lost_orders || life.excuse.is_some() || self.jobs[&life.start.job].was_moved;
        let is_due = self.idle_gpu_timeout(&life.start).is_some_and(|limit| idle_for >= limit);
        if is_in_doubt || !is_due || !life.is_alive() {
            return Ok(());
        }
        let stops = |effect: &Effect| matches!(effect, Effect::Stop(id, _) if *id == attempt);
        require!(
            engine.held[&attempt].stop_ordered || committed.effects.iter().any(stops),
            "{} goes on, though its GPUs have been idle for {idle_for}",
            Label(&life.start)
        );
        Ok(())
    }

    fn idle_gpu_timeout(&self, start: &Start) -> Option<Span> {
        self.lineage(&start.plan.spec().queue()).filter_map(|queue| queue.idle_gpu_timeout).min()
    }
}
