//! What must hold of the scheduler's orders. They are judged a commit at a time, since a crash
//! or a silent node can keep part of one from being carried out.

use ganger_controller::Committed;
use ganger_core::{AttemptId, Change, Effect, EventKind, Start};
use ganger_spec::{JobId, Name, QueueSpec, TaskSpec};

use super::{
    Check, Observer, require,
    starts::{cpu_of, is_selected, spec},
};
use crate::{
    engine::{Engine, Phase},
    rig::{Label, owner_of},
};

/// Far more evictions than a run can have cause for, for each of its jobs.
const MOST_EVICTIONS: usize = 25;

/// A resize may change who is in a gang, so this goes by the plan of the `later` start.
pub(super) fn are_in_one_gang(earlier: &Start, later: &Start) -> bool {
    let name = |start: &Start| later.plan.task(start.task).gang.as_ref()?.name.as_ref();
    earlier.job == later.job
        && (earlier.task == later.task || (name(later).is_some() && name(earlier) == name(later)))
}

/// Whether the job has helpers, and so may start tasks in room that it already holds.
pub(super) fn may_hold(start: &Start) -> bool {
    let implies_helper = |task: &TaskSpec| {
        task.sidecar
            || task
                .after
                .values()
                .chain(task.after_any.values())
                .any(|condition| condition.runs_alongside())
    };
    start.plan.spec().tasks.values().any(implies_helper)
}

impl Observer {
    pub(super) fn lineage(&self, name: &Name) -> impl Iterator<Item = &QueueSpec> + use<'_> {
        let find = |name: &Name| self.queues.iter().find(|queue| queue.name == *name);
        std::iter::successors(find(name), move |queue| find(queue.parent.as_ref()?))
    }

    /// Attempts up to `last_stored` were decided earlier, and are only being ordered again.
    pub fn check_orders(
        &mut self,
        committed: &Committed,
        last_stored: AttemptId,
        engine: &Engine,
    ) -> Check {
        let starts = committed.effects.iter().filter_map(|effect| {
            if let Effect::Start(start) = effect { Some(start) } else { None }
        });
        let fresh: Vec<_> = starts.filter(|start| start.attempt > last_stored).collect();
        for start in &fresh {
            self.check_permission(start, &fresh, engine)?;
            self.check_gang(start, &fresh, engine)?;
        }
        for change in &committed.changes {
            let Change::Event(event) = change else { continue };
            let EventKind::Preempted { by, .. } = event.what else { continue };
            self.evictions += 1;
            require!(
                self.evictions <= MOST_EVICTIONS * self.jobs.len().max(6),
                "evictions go round in a loop"
            );
            if engine.nodes.values().any(|node| node.info.shared.is_some()) {
                require!(
                    engine.budget.granted.contains(&(event.job, by)),
                    "job {} was evicted against its orchestrator's word",
                    event.job
                );
            } else {
                self.check_eviction(event.job, by)?;
            }
        }
        for effect in &committed.effects {
            let Effect::AskEviction(request) = effect else { continue };
            for victim in &request.victims {
                self.check_eviction(victim.job, request.claimant.job)?;
            }
        }
        Ok(())
    }

    /// Judges the choice of a victim, at the moment that it is made.
    fn check_eviction(&self, of: JobId, by: JobId) -> Check {
        let [victim, claimant] = [of, by].map(|id| &self.jobs[&id]);
        require!(claimant.spec.preempts != Some(false), "job {by} evicted, and was not to");
        if victim.was_moved || claimant.was_moved {
            return Ok(());
        }
        let is_allowed =
            self.lineage(&victim.spec.queue()).next().is_some_and(|queue| queue.preemption);
        require!(
            is_allowed && victim.spec.preemptible != Some(false),
            "job {of} was evicted without leave"
        );
        let own = victim.seen.as_ref().map(|seen| seen.priority);
        require!(
            victim.spec.queue() != claimant.spec.queue() || own < self.most_urgent_behind(by),
            "job {by} evicted its equal"
        );
        Ok(())
    }

    /// The highest priority among a job and those that are to run after it in its queue.
    fn most_urgent_behind(&self, id: JobId) -> Option<i32> {
        let job = &self.jobs[&id];
        let mut highest = job.seen.as_ref().map(|seen| seen.priority);
        for (later, known) in &self.jobs {
            let may_share_queue =
                known.was_moved || job.was_moved || known.spec.queue() == job.spec.queue();
            if may_share_queue && known.spec.after.keys().any(|other| other.id() == Some(id)) {
                highest = highest.max(self.most_urgent_behind(*later));
            }
        }
        highest
    }

    fn check_permission(&self, start: &Start, fresh: &[&Start], engine: &Engine) -> Check {
        let label = Label(start);
        let busy = &engine.nodes[&start.node].info.busy_gpus;
        let is_ahead = start.allocation.0 != start.attempt.0;
        require!(
            is_ahead || !start.devices.iter().any(|device| busy.contains(device)),
            "{label} was given a busy GPU"
        );
        if may_hold(start) {
            return Ok(());
        }
        require!(!self.cordoned.contains(&start.node), "{label} was put on a cordoned node");
        require!(
            is_ahead || is_selected(&engine.nodes[&start.node].info, spec(start)),
            "{label} was placed by labels that its node no longer has"
        );
        let is_bound = |start: &Start| {
            !spec(start).finally && self.jobs.get(&start.job).is_none_or(|job| !job.was_moved)
        };
        if !is_bound(start) {
            return Ok(());
        }
        for queue in self.lineage(&start.plan.spec().queue()) {
            require!(!self.paused.contains(&queue.name), "{label} was started in a paused queue");
            if queue.ceiling.cpu.is_none() && queue.ceiling_per_user.cpu.is_none() {
                continue;
            }
            let alive = self.lives.values().filter(|life| life.is_alive() && life.excuse.is_none());
            let allocations = alive
                .map(|life| &life.start)
                .chain(fresh.iter().copied().filter(|other| other.allocation.0 == other.attempt.0));
            let within = allocations.filter(|other| {
                is_bound(other)
                    && self
                        .lineage(&other.plan.spec().queue())
                        .any(|ancestor| ancestor.name == queue.name)
            });
            // What an orchestrator adds is known, and must be counted, only once it has been told.
            let cpu_of = |start: &Start| {
                let has_begun = self.lives.contains_key(&start.attempt);
                if has_begun { cpu_of(start) } else { Some(spec(start).resources.cpu?.0) }
            };
            let own = within
                .clone()
                .filter(|other| owner_of(other.plan.spec()) == owner_of(start.plan.spec()));
            let own: u64 = own.filter_map(cpu_of).sum();
            let cpu: u64 = within.filter_map(cpu_of).sum();
            require!(
                queue.ceiling_per_user.cpu.is_none_or(|most| own <= most.0),
                "{label} breaks its user's ceiling in {}",
                queue.name
            );
            require!(
                queue.ceiling.cpu.is_none_or(|most| cpu <= most.0),
                "{label} breaks the ceiling of {}",
                queue.name
            );
        }
        Ok(())
    }

    fn check_gang(&self, start: &Start, fresh: &[&Start], engine: &Engine) -> Check {
        let Some(gang) = &spec(start).gang else { return Ok(()) };
        let label = Label(start);
        let mut members = engine
            .held
            .values()
            .filter(|held| are_in_one_gang(&held.start, start) && held.excuse.is_none());
        let has_straggler =
            members.any(|held| held.stop_ordered && matches!(held.phase, Phase::Running(_)));
        require!(
            !has_straggler,
            "{label} was started while a member of its gang was still stopping"
        );

        // Only at its first start is it certain that every member is wanted.
        let job = &self.jobs[&start.job];
        let is_first = !job.was_trimmed
            && !self.a_node_fell_silent
            && !self.has_lost_orders
            && !self.lives_of(start.job).any(|life| are_in_one_gang(&life.start, start))
            && !engine.held.values().any(|held| are_in_one_gang(&held.start, start));
        if !is_first {
            return Ok(());
        }
        for (position, task) in (0..).zip(job.spec.tasks.values()) {
            let Some(own) = task.gang.as_ref().filter(|own| {
                position == start.task.0 || (own.name.is_some() && own.name == gang.name)
            }) else {
                continue;
            };
            let started = fresh
                .iter()
                .filter(|other| other.job == start.job && other.task.0 == position)
                .count() as u64;
            require!(
                started >= own.min.map_or(task.replica_count(), u64::from),
                "the gang of {label} was started in part"
            );
        }
        Ok(())
    }
}
