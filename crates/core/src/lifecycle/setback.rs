//! Starts that an engine holds up or turns down, and giving back what it made for a job.

use ganger_spec::{JobId, Name, Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{
    Attempt, AttemptId, Core, Effect, EventKind, Job, Obstacle, ObstacleKind, StopCause, Time,
};

/// A job waits 1s after a refusal, doubling up to this. Nodes are shunned for as long after.
const LONGEST_PAUSE: Span = Span::secs(60);
/// How long a job's end waits for the engine to remove what it made.
const RELEASE_PATIENCE: Span = Span::secs(60);

/// The engine has lately refused to start the job's attempts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StartBackoff {
    pub(crate) obstacle: Obstacle,
    count: u32,
    /// Nothing of the job starts until then.
    pub(crate) paused_until: Option<Time>,
    /// Nodes that turned a task down.
    pub(crate) shunned: Vec<(TaskIx, Name)>,
    forgotten_at: Time,
}

/// Whether an engine holds things for a run beyond its attempts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReleaseState {
    Held,
    ReleasingUntil(Time),
}

impl Job {
    pub(crate) fn is_paused(&self) -> bool {
        self.record.run.setback.as_ref().is_some_and(|it| it.paused_until.is_some())
    }

    /// The nodes that have turned down a task of this one's shape.
    pub(crate) fn shunned(&self, task: TaskIx) -> impl Iterator<Item = &Name> {
        let shunned = self.record.run.setback.iter().flat_map(|it| &it.shunned);
        let alike =
            shunned.filter(move |(other, _)| self.plan.shape(*other) == self.plan.shape(task));
        alike.map(|(_, node)| node)
    }

    /// A job is pending while all of its attempts are held up. If none has run yet, and the machine
    /// is to blame, the job has not started, and neither has its `timeout`.
    fn note_held_up(&mut self, kind: ObstacleKind) {
        let run = &mut self.record.run;
        run.is_requeued |= !kind.is_orchestrators();
        if kind.is_machines_fault() && !run.ran {
            run.started = None;
            run.timed_from = None;
        }
    }

    /// Undoes [`Self::note_held_up`] when an attempt is seen to have started at `time`.
    pub(super) fn note_started(&mut self, attempt: &Attempt, time: Time) {
        let run = &mut self.record.run;
        run.ran = true;
        if attempt.is_held_up() {
            run.is_requeued = false;
        }
        if run.started.is_none() {
            run.started = Some(time);
            if self.plan.spec().suspend_resets_timeout && !run.suspended {
                run.timed_from = Some(time);
            }
        }
    }

    /// Whatever stood in the way may have gone with an attempt that ended.
    pub(super) fn end_pause(&mut self) {
        let setback = self.record.run.setback.as_mut();
        if setback.and_then(|it| it.paused_until.take()).is_some() {
            self.mark_all_stale();
        }
    }

    pub(super) fn setback_deadline(&self) -> Option<Time> {
        let run = &self.record.run;
        match run.leftovers {
            Some(ReleaseState::ReleasingUntil(deadline)) => Some(deadline),
            _ => run.setback.as_ref().map(|it| it.paused_until.unwrap_or(it.forgotten_at)),
        }
    }

    pub(super) fn outlive_setback(&mut self, now: Time) {
        if self.setback_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        let is_paused = self.is_paused();
        let run = &mut self.record.run;
        if run.leftovers.take_if(|it| *it != ReleaseState::Held).is_some() || !is_paused {
            run.setback = None;
        }
        self.end_pause();
    }
}

impl Core {
    pub(super) fn held_up(&mut self, id: AttemptId, obstacle: Obstacle) {
        let Some((allocation, attempt)) = self.live_attempt(id) else { return self.disown(id) };
        if attempt.started.is_some() || attempt.obstacle.as_deref() == Some(&obstacle) {
            return;
        }
        let is_news = attempt.obstacle.as_ref().is_none_or(|known| known.kind != obstacle.kind);
        let (allocation, job, task, index) =
            (allocation.id, allocation.job, allocation.task, attempt.index);
        self.change_allocation(allocation, |allocation| {
            allocation.attempt_mut(id).obstacle = Some(obstacle.clone().into())
        });
        self.job_mut(job).note_held_up(obstacle.kind);
        if is_news {
            self.emit(job, Some(task), EventKind::HeldUp { index, obstacle });
        }
    }

    /// The replica goes back in line at no cost, and takes with it what cannot do without it.
    pub(super) fn refused(&mut self, id: AttemptId, obstacle: Obstacle, by_node: bool) {
        let wanted = self.live_attempt(id).filter(|(_, attempt)| attempt.recall.is_none());
        let wanted = wanted.map(|(allocation, it)| {
            (allocation.job, allocation.task, it.index, allocation.spot.node.clone())
        });
        self.gone(id, None);
        let Some((id, task, index, node)) = wanted else { return };

        let (job, now) = (&self.jobs[&id], self.now);
        let earlier = job.record.run.setback.clone();
        let is_news = earlier.as_ref().is_none_or(|it| it.obstacle.kind != obstacle.kind);
        // Refusals that come together are one.
        let count = earlier.as_ref().map_or(0, |it| it.count + u32::from(!job.is_paused()));
        let mut shunned = earlier.map(|it| it.shunned).unwrap_or_default();
        let mut placement = job.plan.task(task).placement.clone();
        placement.avoid.extend(job.shunned(task).chain([&node]).cloned());
        let has_other_node = by_node && self.cluster.has_node_for(&placement);
        if has_other_node {
            shunned.push((task, node));
            shunned.sort();
            shunned.dedup();
        } else if by_node {
            shunned.clear();
        }
        let doublings = if has_other_node { 0 } else { count.min(10) };
        let until = now + Span::secs(1 << doublings).min(LONGEST_PAUSE);
        let (paused_until, forgotten_at) = (Some(until), until + LONGEST_PAUSE);
        let setback =
            StartBackoff { obstacle: obstacle.clone(), count, paused_until, shunned, forgotten_at };
        let job = self.job_mut(id);
        job.record.run.setback = Some(setback);
        job.record.run.is_requeued = true;
        job.mark_all_stale();

        let (plan, is_short) = (std::sync::Arc::clone(&job.plan), job.is_short(task));
        if by_node && job.hold.is_some() {
            self.displace(id);
        } else if let Some(members) = plan.gang(task).filter(|_| is_short) {
            self.stop_attempts(id, StopCause::Displaced, None, |task, _| members.contains(&task));
        }
        if is_news {
            self.emit(id, Some(task), EventKind::HeldUp { index, obstacle });
        }
    }

    /// Says whether the job may end, and otherwise sees to it that it soon may.
    pub(super) fn release(&mut self, id: JobId) -> bool {
        let run = &self.jobs[&id].record.run;
        let is_released = run.leftovers.is_none();
        if run.leftovers == Some(ReleaseState::Held) {
            self.output.effects.push(Effect::Release { job: id, run: run.number });
            let deadline = self.now + RELEASE_PATIENCE;
            self.job_mut(id).record.run.leftovers = Some(ReleaseState::ReleasingUntil(deadline));
        }
        is_released
    }

    pub(super) fn released(&mut self, id: JobId, number: u32) {
        let is_awaited = |run: &crate::Run| {
            run.number == number && matches!(run.leftovers, Some(ReleaseState::ReleasingUntil(_)))
        };
        if self.job(id).is_some_and(|job| is_awaited(&job.record.run)) {
            self.job_mut(id).record.run.leftovers = None;
        }
    }
}
