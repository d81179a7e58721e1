//! Noticing starts of which nothing is heard, as when the supervisor or a keeper is stopped.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use ganger_engine::{AttemptId, Obstacle, ObstacleKind};

use super::{link::KeeperPhase, pool::KeeperPool};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Reports a start as held up when two checks in a row find it awaited. It has a deadline only
/// while some start is unanswered, so it never wakes an idle engine.
#[derive(Default)]
pub struct Watchdog {
    check_at: Option<Instant>,
    awaited: BTreeSet<AttemptId>,
}

impl Watchdog {
    pub fn deadline(&self) -> Option<Instant> {
        self.check_at
    }

    pub fn poll(&mut self, pool: &mut KeeperPool, now: Instant) {
        if self.check_at.take_if(|at| *at <= now).is_some() {
            let awaited = pool.table.awaited();
            for &attempt in awaited.intersection(&self.awaited) {
                let message = format!("waiting for {} to answer", who_is_silent(pool, attempt));
                pool.table.hold_up(attempt, Obstacle { kind: ObstacleKind::Unresponsive, message });
            }
            self.awaited = awaited;
        }
        if pool.table.has_queued() {
            self.check_at.get_or_insert(now + CHECK_INTERVAL);
        } else {
            *self = Self::default();
        }
    }
}

fn who_is_silent(pool: &mut KeeperPool, attempt: AttemptId) -> &'static str {
    let allocation = pool.table.attempt(attempt).and_then(|known| known.allocation);
    let keeper = allocation
        .and_then(|allocation| pool.table.allocation(allocation)?.keepers.first().copied());
    match keeper.and_then(|keeper| pool.links.get(&keeper)) {
        Some(link) if link.adopted || link.phase != KeeperPhase::Connecting => {
            "its keeper (ganger-keeper)"
        }
        _ => "the supervisor (ganger-super)",
    }
}
