//! The order in which one job's tasks get room.

use ganger_spec::TaskIx;
use smallvec::SmallVec;

use crate::{
    Job,
    scheduler::{Purpose, Urgency, Want},
};

impl Job {
    /// Leaves out the wants that have to wait for one of higher precedence. A gang never waits so,
    /// and neither does what is urgent, since others may need them in order to end.
    pub(super) fn apply_precedence(&self, wants: &mut SmallVec<[Want; 1]>) {
        if wants.len() < 2 {
            return;
        }
        let highest = wants.iter().map(|want| self.precedence_of(want)).max();
        wants.retain(|want| {
            Some(self.precedence_of(want)) == highest
                || want.purpose != Purpose::Replica
                || want.urgency != Urgency::Ordinary
        });
    }

    /// A gang that is forming goes by its highest member.
    fn precedence_of(&self, want: &Want) -> i32 {
        let own = self.plan.precedence(want.task);
        match self.plan.gang(want.task) {
            Some(members) if want.purpose == Purpose::Gang => {
                members.iter().map(|member| self.plan.precedence(*member)).fold(own, i32::max)
            }
            _ => own,
        }
    }

    /// A task that lacks only room, and has a higher precedence than this one.
    pub(super) fn task_ahead_of(&self, task: TaskIx) -> Option<TaskIx> {
        let own = self.plan.precedence(task);
        self.runnable.firsts(None).find(|other| self.plan.precedence(*other) > own)
    }
}
