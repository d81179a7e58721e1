//! What the engine can tell of a job whose store is lost.

use ganger_core::{FoundAttempt, FoundState, Start, Time};
use ganger_spec::JobId;

use super::{Engine, Held, Phase, orchestrator::requests};

impl Engine {
    pub fn attempts_left_of(&self, job: JobId) -> Vec<FoundAttempt> {
        let found = |start: &Start, started: Option<Time>, state| FoundAttempt {
            id: start.attempt,
            task: start.plan.task_name(start.task).clone(),
            index: start.index,
            number: start.number,
            spent: start.spent,
            requests: requests(start),
            started: started.map(|time| self.date_skew.date(time)),
            state,
        };
        let ended =
            self.kept.iter().filter(|(start, _)| start.job == job).map(|(start, ending)| {
                let state = FoundState::Ended {
                    at: self.date_skew.date(ending.ended),
                    exit: ending.exit.clone(),
                };
                found(start, Some(ending.started), state)
            });
        let held = self.held.values().filter(|held| held.start.job == job).map(
            |Held { start, phase, .. }| {
                let bound = |is_ready, awaits_gang| FoundState::Bound {
                    node: start.node.clone(),
                    is_ready,
                    awaits_gang,
                };
                match phase {
                    Phase::Running(process) => {
                        found(start, Some(process.started), bound(process.ready, None))
                    }
                    Phase::Ended(ending) => {
                        found(start, Some(ending.started), bound(ending.ready, None))
                    }
                    Phase::AwaitsGang(_) => found(
                        start,
                        None,
                        bound(false, start.placing.as_ref().and_then(|terms| terms.awaits_gang)),
                    ),
                    _ => found(start, None, FoundState::Unbound),
                }
            },
        );
        ended.chain(held).collect()
    }
}
