//! Starts that an engine holds up or turns down, and giving back what the engine made for a job.

use std::sync::Arc;

use ganger_spec::{JobId, Name, Role, Span, TaskIx};

use crate::{
    Allocation, Attempt, AttemptId, Core, Effect, EventKind, Job, Obstacle, ObstacleKind,
    ReleaseState, StartBackoff, StopCause, Time,
};

/// A job waits 1s after a refusal, doubling up to this. Nodes are avoided for as long after.
const LONGEST_PAUSE: Span = Span::secs(60);
/// The least time between the next tries of two gangs that found no nodes. It is more than a try
/// that fails takes, so each has the nodes to itself, and they cannot keep taking half each.
const GANG_TURN: Span = Span::secs(10);
/// How long a job's end waits for the engine to remove what it made.
const RELEASE_TIMEOUT: Span = Span::secs(60);

impl Job {
    pub(crate) fn is_paused(&self) -> bool {
        self.record.run.start_backoff.as_ref().is_some_and(|backoff| backoff.paused_until.is_some())
    }

    /// Whether the job pauses because an orchestrator found no node for it.
    pub(crate) fn is_turned_down(&self) -> bool {
        let run = &self.record.run;
        let is_unplaced = |backoff: &StartBackoff| backoff.obstacle.kind == ObstacleKind::NotPlaced;
        self.is_paused()
            && run.ended.is_none()
            && run.start_backoff.as_deref().is_some_and(is_unplaced)
    }

    /// When its pause ends, if it was a gang that was refused.
    fn next_try_of_gang(&self) -> Option<Time> {
        let backoff = self.record.run.start_backoff.as_ref()?;
        self.plan.gang(backoff.task?)?;
        backoff.paused_until
    }

    /// The nodes that have turned down a task of this one's shape.
    pub(crate) fn avoided_nodes(&self, task: TaskIx) -> impl Iterator<Item = &Name> {
        let avoided =
            self.record.run.start_backoff.as_ref().map_or(&[][..], |backoff| &backoff.avoided);
        let alike = avoided
            .iter()
            .filter(move |(other, _)| self.plan.shape(*other) == self.plan.shape(task));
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
        // Whether `finally` tasks count as skipped or as cancelled depends on `ran`.
        if !self.record.run.ran && self.is_over_for(Role::Finally) {
            self.mark_all_stale();
        }
        let run = &mut self.record.run;
        run.ran = true;
        if attempt.is_held_up() {
            run.is_requeued = false;
        }
        if run.started.is_none() {
            run.started = Some(time);
            if self.plan.suspend_resets_timeout && !run.suspended {
                run.timed_from = Some(time);
            }
        }
    }

    /// Lets the job start things again, since whatever stood in the way may have gone with an
    /// attempt that ended.
    pub(super) fn end_pause(&mut self) {
        if let Some(backoff) = &mut self.record.run.start_backoff
            && backoff.paused_until.take().is_some()
        {
            self.mark_all_stale();
        }
    }

    /// When the job stops waiting for the engine: for a release, or after a refusal.
    pub(super) fn engine_deadline(&self) -> Option<Time> {
        let run = &self.record.run;
        match run.release {
            Some(ReleaseState::ReleasingUntil(deadline)) => Some(deadline),
            _ => run
                .start_backoff
                .as_ref()
                .map(|backoff| backoff.paused_until.unwrap_or(backoff.forgotten_at)),
        }
    }

    pub(super) fn check_engine_deadline(&mut self, now: Time) {
        if self.engine_deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        let is_paused = self.is_paused();
        let run = &mut self.record.run;
        if run.release.take_if(|release| *release != ReleaseState::Held).is_some() || !is_paused {
            run.start_backoff = None;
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
        let Allocation { id: allocation, job, task, .. } = *allocation;
        let index = attempt.index;
        self.change_allocation(allocation, |allocation| {
            allocation.attempt_mut(id).obstacle = Some(obstacle.clone().into())
        });
        self.job_mut(job).note_held_up(obstacle.kind);
        if is_news {
            self.emit(job, Some(task), EventKind::HeldUp { index, obstacle });
        }
    }

    /// Takes back a start that the engine has turned down. The replica waits again at no cost, and
    /// takes with it what cannot do without it.
    pub(super) fn refused(&mut self, attempt: AttemptId, obstacle: Obstacle, by_node: bool) {
        let Some((allocation, refused)) =
            self.live_attempt(attempt).filter(|(_, attempt)| attempt.recall.is_none())
        else {
            return self.gone(attempt, None);
        };
        let Allocation { job: id, task, .. } = *allocation;
        let index = refused.index;
        let was_forming = refused.awaits_gang.is_some();
        let node = allocation.spot.node.clone();
        let is_latecomer = self.is_latecomer(allocation);
        let helper_spot = allocation.helper_spot;
        self.gone(attempt, None);
        if is_latecomer && by_node {
            self.give_up_spot(id, helper_spot, &node);
        }
        let earlier = self.jobs[&id].record.run.start_backoff.as_ref();
        let is_news = earlier.is_none_or(|earlier| earlier.obstacle.kind != obstacle.kind);
        self.back_off(id, task, obstacle.clone(), by_node.then_some(node));

        let job = &self.jobs[&id];
        let plan = Arc::clone(&job.plan);
        let is_unplaced = obstacle.kind == ObstacleKind::NotPlaced;
        // A gang that runs goes on without a member that finds no node, as it does without one for
        // which there is no room.
        let spares_the_rest = is_latecomer || (is_unplaced && !by_node && !was_forming);
        let breaks_gang = !spares_the_rest && plan.gang(task).is_some() && job.is_short(task);
        let is_hold_useless =
            (by_node && !is_latecomer) || (is_unplaced && (breaks_gang || self.is_stalled(job)));
        if job.hold.is_some() && is_hold_useless {
            self.displace(id);
        } else if breaks_gang && let Some(members) = plan.gang(task) {
            self.stop_attempts(id, StopCause::Displaced, None, |task, _| members.contains(&task));
        }
        if is_news {
            self.emit(id, Some(task), EventKind::HeldUp { index, obstacle });
        }
    }

    /// Whether the job runs nothing, or only helpers that may be in the way of the rest.
    fn is_stalled(&self, job: &Job) -> bool {
        let runs_only_helpers = self.allocations_of(job).all(|each| each.helper_spot.is_some());
        job.allocations.is_empty() || (runs_only_helpers && self.has_strayed(job))
    }

    /// Pauses the job after a refusal. `culprit` is the node, if another may do.
    fn back_off(&mut self, id: JobId, task: TaskIx, obstacle: Obstacle, culprit: Option<Name>) {
        let job = &self.jobs[&id];
        let earlier = job.record.run.start_backoff.as_ref();
        // Refusals that come together count as one.
        let count = earlier.map_or(0, |earlier| earlier.count + u32::from(!job.is_paused()));
        let mut avoided = earlier.map(|earlier| earlier.avoided.clone()).unwrap_or_default();
        let mut doublings = count.min(10);
        if let Some(node) = culprit {
            let mut placement = job.plan.placement(task).clone();
            placement.avoid.extend(job.avoided_nodes(task).chain([&node]).cloned());
            if self.cluster().has_node_for(&placement) {
                avoided.push((task, node));
                avoided.sort();
                avoided.dedup();
                doublings = 0;
            } else {
                avoided.clear();
            }
        }
        let mut until = self.now + Span::secs(1 << doublings).min(LONGEST_PAUSE);
        if obstacle.kind == ObstacleKind::NotPlaced && job.plan.gang(task).is_some() {
            until = self.turn_for_gang(id, until);
        }

        let job = self.job_mut(id);
        job.record.run.start_backoff = Some(Box::new(StartBackoff {
            obstacle,
            task: Some(task),
            count,
            paused_until: Some(until),
            avoided,
            forgotten_at: until + LONGEST_PAUSE,
        }));
        job.record.run.is_requeued = true;
        job.mark_all_stale();
        self.index_turned_down(id);
    }

    pub(super) fn index_turned_down(&mut self, id: JobId) {
        if self.jobs[&id].is_turned_down() {
            self.turned_down.insert(id);
        } else {
            self.turned_down.remove(&id);
        }
    }

    /// The first time from `earliest` on that is clear of the other gangs' next tries.
    fn turn_for_gang(&self, id: JobId, earliest: Time) -> Time {
        let others = self.turned_down.iter().filter(|other| **other != id);
        let mut tries: Vec<_> = others.filter_map(|id| self.jobs[id].next_try_of_gang()).collect();
        tries.sort();
        let mut turn = earliest;
        for other in tries {
            if other < turn + GANG_TURN && turn < other + GANG_TURN {
                turn = other + GANG_TURN;
            }
        }
        if turn <= earliest + LONGEST_PAUSE {
            return turn;
        }
        // So many gangs are stuck that none can be alone. Two that met still part, by their ids.
        earliest + Span::secs(id.0 * 13 % 61)
    }

    /// Cuts short the pauses of the jobs that found no node, now that there is another. Gangs still
    /// take turns.
    pub(super) fn retry_turned_down(&mut self) {
        let jobs = self.turned_down.iter().map(|id| (self.jobs[id].next_try_of_gang(), *id));
        let mut jobs: Vec<_> = jobs.collect();
        jobs.sort();
        let now = self.now;
        let mut next_turn = now;
        for (try_of_gang, id) in jobs {
            let mut until = now;
            if try_of_gang.is_some() {
                until = next_turn;
                next_turn = next_turn + GANG_TURN;
            }
            if let Some(backoff) = &mut self.job_mut(id).record.run.start_backoff {
                backoff.paused_until = backoff.paused_until.min(Some(until));
            }
        }
    }

    /// Returns whether the engine holds nothing more for the job, and otherwise asks it to let go.
    pub(super) fn release(&mut self, id: JobId) -> bool {
        let run = &self.jobs[&id].record.run;
        let is_released = run.release.is_none();
        if run.release == Some(ReleaseState::Held) {
            self.output.effects.push(Effect::Release { job: id, run: run.number });
            self.node_requests.forget(id);
            let deadline = self.now + RELEASE_TIMEOUT;
            self.job_mut(id).record.run.release = Some(ReleaseState::ReleasingUntil(deadline));
        }
        is_released
    }

    pub(super) fn released(&mut self, id: JobId, number: u32) {
        let is_awaited = |run: &crate::Run| {
            run.number == number && matches!(run.release, Some(ReleaseState::ReleasingUntil(_)))
        };
        if self.job(id).is_some_and(|job| is_awaited(&job.record.run)) {
            self.job_mut(id).record.run.release = None;
        }
    }
}
