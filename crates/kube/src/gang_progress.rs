//! What gives the pods of a job's gangs more time to find their nodes.

use std::{cell::Cell, time::Duration};

use ganger_engine::AllocationId;
use tokio::time::Instant;

/// How long the cluster's scheduler may take to offer freed room to a pod that it has turned down.
/// That is its longest backoff.
const FREED_ROOM_DELAY: Duration = Duration::from_secs(10);

/// How the binding of one job's gangs advances.
///
/// A member may need another to be bound first, so a gang is given time while it advances. Two gangs
/// of a job may also each have taken half of the nodes that both need. They would give up together
/// and come back together, so when one gives up, the others are given time to take its room.
#[derive(Default)]
pub struct GangProgress {
    last_bound: Cell<Option<Instant>>,
    last_given_up: Cell<Option<(AllocationId, Instant)>>,
}

impl GangProgress {
    pub fn note_bound(&self, now: Instant) {
        self.last_bound.set(Some(now));
    }

    pub fn note_given_up(&self, gang: AllocationId, now: Instant) {
        self.last_given_up.set(Some((gang, now)));
    }

    /// From when to time a pod of this gang that has found no node `since` then.
    pub fn stuck_since(&self, gang: AllocationId, since: Instant) -> Instant {
        let by_another = self.last_given_up.get().filter(|(other, _)| *other != gang);
        let freed = by_another.map(|(_, at)| at + FREED_ROOM_DELAY);
        [self.last_bound.get(), freed].into_iter().flatten().fold(since, Instant::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gang_that_gives_up_leaves_the_others_time_to_take_its_room() {
        let progress = GangProgress::default();
        let (one, other) = (AllocationId(1), AllocationId(3));
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(progress.stuck_since(one, start), start);

        progress.note_bound(after(1));
        progress.note_given_up(one, after(6));
        assert_eq!(progress.stuck_since(one, start), after(1));
        assert_eq!(progress.stuck_since(other, start), after(16));
        assert_eq!(progress.stuck_since(other, after(20)), after(20));
    }
}
