//! What each user has used of each queue, and how users stand against one another in it.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Name, Span};
use serde::{Deserialize, Serialize};

use crate::{Allocation, Amounts, Change, Core, Dimension, Time};

/// Use counts for half as much after this long.
const HALF_LIFE: Span = Span::secs(86_400);

/// What one user's attempts have reserved in one queue, times how long they ran. It outlives
/// their jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct UserUsage {
    pub attempts: u64,
    pub cpu_seconds: f64,
    pub gpu_seconds: f64,
    pub byte_seconds: f64,
    /// A fading mean of the user's dominant share, as of `updated`.
    recent: f64,
    updated: Time,
}

#[derive(Debug, Clone, PartialEq)]
pub struct UserStatus {
    pub queue: Name,
    pub user: Name,
    /// With the attempts that still run.
    pub bill: UserUsage,
    pub holds: Amounts,
    pub jobs: u32,
    /// From 0 to 1.
    pub recent_share: f64,
}

/// By queue and user.
#[derive(Debug, Default)]
pub(crate) struct Bills {
    pub all: BTreeMap<(Name, Name), UserUsage>,
    unsaved: BTreeSet<(Name, Name)>,
}

fn faded(age: Span) -> f64 {
    (-age.as_secs_f64() / HALF_LIFE.as_secs_f64()).exp2()
}

impl UserUsage {
    fn recent(&self, now: Time) -> f64 {
        self.recent * faded(now.since(self.updated))
    }

    fn add(&mut self, amounts: &Amounts, total: &Amounts, took: Span, now: Time) {
        let over_time = |dimension| amounts.get(&dimension) as f64 * took.as_secs_f64();
        self.attempts += 1;
        self.cpu_seconds += over_time(Dimension::Cpu) / 1000.0;
        self.gpu_seconds += over_time(Dimension::Gpu) / 1000.0;
        self.byte_seconds += over_time(Dimension::Memory);
        let share = amounts.dominant_fraction(total);
        (self.recent, self.updated) = (self.recent(now) + share * (1.0 - faded(took)), now);
    }
}

impl Bills {
    pub fn save(&mut self, changes: &mut Vec<Change>) {
        let unsaved = std::mem::take(&mut self.unsaved).into_iter();
        changes.extend(unsaved.map(|key| Change::UserUsage(key.clone(), self.all[&key])));
    }
}

impl Core {
    /// For an attempt that is over. Going by the engine's times, it is right across a restart.
    pub(crate) fn bill(&mut self, allocation: crate::AllocationId, took: Span) {
        let Allocation { job, spot, .. } = &self.allocations[&allocation];
        let record = &self.jobs[job].record;
        let key = (record.queue.clone(), record.owner.clone());
        let bill = self.bills.all.entry(key.clone()).or_default();
        bill.add(&spot.amounts, &self.cluster.capacity.total, took, self.now);
        self.bills.unsaved.insert(key);
    }

    /// The dominant share that the user has now, plus the one of late. The lowest goes first.
    pub(super) fn user_standing(&self, queue: &Name, user: &Name) -> u64 {
        let Some(own) = self.queues.0.get(queue).filter(|it| it.spec.fair_share != Some(false))
        else {
            return 0;
        };
        let present =
            own.users.get(user).map(|it| it.used.dominant_share(&self.cluster.capacity.total));
        let bill = self.bills.all.get(&(queue.clone(), user.clone()));
        let recent = bill.map_or(0.0, |bill| bill.recent(self.now));
        present.unwrap_or(0).saturating_add((recent * Amounts::WHOLE as f64) as u64)
    }

    /// By queue, then by user.
    pub fn users(&self, now: Time) -> Vec<UserStatus> {
        let mut bills = self.bills.all.clone();
        for job in self.live_jobs() {
            let bill =
                bills.entry((job.record.queue.clone(), job.record.owner.clone())).or_default();
            for allocation in self.allocations_of(job) {
                let took = now.since(allocation.running_since());
                bill.add(&allocation.spot.amounts, &self.cluster.capacity.total, took, now);
            }
        }
        let describe = |((queue, user), bill): ((Name, Name), UserUsage)| {
            let own = self.queues.0.get(&queue).and_then(|it| it.users.get(&user));
            let (holds, jobs) = own.map(|it| (it.used.clone(), it.jobs)).unwrap_or_default();
            UserStatus { queue, user, bill, holds, jobs, recent_share: bill.recent(now) }
        };
        bills.into_iter().map(describe).collect()
    }
}
