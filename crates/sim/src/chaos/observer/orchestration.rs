//! What must hold where an orchestrator has the last word on nodes and sizes.

use std::collections::{BTreeMap, BTreeSet};

use ganger_controller::Committed;
use ganger_core::{AttemptId, Effect, Start};
use ganger_spec::{JobId, TaskIx};

use super::{
    Check, Observer,
    decisions::{are_in_one_gang, may_hold},
    require,
    starts::{cpu_of, spec, used_outside},
};
use crate::{engine::Engine, rig::Label};

/// The replicas of each task that have ever been bound.
#[derive(Default)]
pub struct Bound(BTreeMap<(JobId, TaskIx), BTreeSet<u32>>);

impl Bound {
    pub fn note(&mut self, start: &Start) {
        self.0.entry((start.job, start.task)).or_default().insert(start.index);
    }
}

impl Observer {
    /// A gang's first process begins only when its minimum has nodes. At later starts it is not
    /// certain that every member is still wanted.
    pub(super) fn check_gang_is_bound(&self, start: &Start) -> Check {
        let job = &self.jobs[&start.job];
        let has_begun = self.lives_of(start.job).any(|life| are_in_one_gang(&life.start, start));
        if start.placing.is_none() || has_begun || job.was_trimmed || self.a_node_fell_silent {
            return Ok(());
        }
        // A resize may raise the minimum of a gang that was let go, or make a gang of what has room.
        if self.resizes.may_have_changed(start.job) {
            return Ok(());
        }
        for (task, member) in (0..).map(TaskIx).zip(job.spec.tasks.values()) {
            let Some(gang) = &member.gang else { continue };
            let needed = gang.min.map_or(member.replica_count(), u64::from);
            let bound = self.bound.0.get(&(start.job, task)).map_or(0, BTreeSet::len);
            require!(
                !are_in_one_gang(start, &Start { task, ..start.clone() }) || bound as u64 >= needed,
                "{} began before its gang was bound",
                Label(start)
            );
        }
        Ok(())
    }

    /// Attempts up to `last_stored` were decided earlier.
    pub fn check_orchestration(
        &self,
        committed: &Committed,
        last_stored: AttemptId,
        engine: &Engine,
    ) -> Check {
        for effect in &committed.effects {
            match effect {
                Effect::Start(start) if start.attempt > last_stored && !may_hold(start) => {
                    Self::check_proposal(start, engine)?;
                }
                Effect::AskForNodes(unplaced) => {
                    for start in unplaced.iter().map(|unplaced| &unplaced.like) {
                        let seen = self.jobs[&start.job].seen.as_ref();
                        let is_held_back = !spec(start).finally
                            && seen.is_some_and(|job| self.paused.contains(&job.queue));
                        require!(!is_held_back, "nodes were asked for a job in a paused queue");
                    }
                }
                _ => {}
            }
        }
        for job in engine.unplaced.iter().map(|unplaced| unplaced.like.job) {
            let is_live = self.jobs[&job].seen.as_ref().is_some_and(|job| !job.state.is_final());
            require!(is_live || self.has_lost_orders, "nodes are still asked for job {job}");
        }
        Ok(())
    }

    /// The core has heard where every attempt is bound and what it requests, and must count that.
    fn check_proposal(start: &Start, engine: &Engine) -> Check {
        let node = &engine.nodes[&start.node].info;
        let there: u64 = engine.bound_to(&start.node).filter_map(|held| cpu_of(&held.start)).sum();
        let own = spec(start).resources.cpu.unwrap_or_default().0;
        require!(
            own == 0 || there + used_outside(node) + own <= node.cpu.0,
            "{} was proposed for room on {} that is taken",
            Label(start),
            node.name
        );
        Ok(())
    }
}
