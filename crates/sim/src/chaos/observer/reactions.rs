//! What the controller must order, and must not, once it has heard a report.

use std::collections::BTreeSet;

use ganger_core::{AllocationId, AttemptId, Effect, Exit, Report};

use super::{Check, require};
use crate::{engine::Engine, rig::Label};

/// What the controller knows of attempts that are over, as of its last commit that succeeded.
#[derive(Default)]
pub struct Reactions {
    forgotten: BTreeSet<AttemptId>,
    /// Allocations in which an attempt has ended uncleanly, or was withdrawn.
    closed: BTreeSet<AllocationId>,
}

impl Reactions {
    /// Checks the effects of a step against the reports that went into it. Attempts up to
    /// `last_stored` were decided earlier.
    pub fn check(
        &mut self,
        reports: &[Report],
        effects: &[Effect],
        last_stored: AttemptId,
        engine: &Engine,
    ) -> Check {
        for report in reports {
            match report {
                // Nothing else would ever end such a process, if it did run.
                Report::Running { attempt, .. } if self.forgotten.contains(attempt) => {
                    let stops =
                        |effect: &Effect| matches!(effect, Effect::Stop(id, _) if id == attempt);
                    require!(
                        effects.iter().any(stops),
                        "{attempt:?} was reported running after its end, and was not stopped"
                    );
                }
                Report::Ended(_, ending) if ending.exit == Exit::Code(0) && !ending.stopped => {}
                Report::Ended(attempt, _) | Report::Withdrawn(attempt) => {
                    self.closed.extend(engine.held.get(attempt).map(|held| held.start.allocation));
                }
                _ => {}
            }
        }
        for effect in effects {
            match effect {
                Effect::Start(start) if start.attempt > last_stored => require!(
                    !self.closed.contains(&start.allocation),
                    "{} was added to an allocation after an unclean end in it",
                    Label(start)
                ),
                Effect::Forget(attempt) => {
                    self.forgotten.insert(*attempt);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
