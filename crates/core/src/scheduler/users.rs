//! What each user has used of each queue, and how users rank against one another in it.

use ganger_spec::{Name, Span};
use rustc_hash::FxHashMap;

use super::{Scheduler, ids::Tenant};
use crate::{AllocationId, Amounts, Change, Dimension, Time, UserUsage, collections::Changed};

/// Use counts for half as much after this long.
const HALF_LIFE: Span = Span::secs(86_400);

/// What one user has used of one queue, and holds there now.
#[derive(Debug, Clone, PartialEq)]
pub struct UserStatus {
    pub queue: Name,
    pub user: Name,
    /// The user's usage, with that of the attempts that still run.
    pub usage: UserUsage,
    pub holds: Amounts,
    pub jobs: u32,
    /// The user's dominant share of late, from 0 to 1.
    pub recent_share: f64,
}

/// What every user has used of every queue.
#[derive(Debug, Default)]
pub(super) struct UsageLedger {
    all: FxHashMap<Tenant, UserUsage>,
    unsaved: Changed<Tenant>,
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
        self.recent = self.recent(now) + share * (1.0 - faded(took));
        self.updated = now;
    }
}

impl Scheduler {
    pub fn restore_usage(&mut self, usage: Vec<((Name, Name), UserUsage)>) {
        for ((queue, user), usage) in usage {
            self.usage.all.insert(self.queues.ids.add_tenant(queue, user), usage);
        }
    }

    pub fn save_usage(&mut self, changes: &mut Vec<Change>) {
        for tenant in self.usage.unsaved.take() {
            changes.push(Change::UserUsage(self.queues.ids.names(tenant), self.usage.all[&tenant]));
        }
    }

    /// Adds an attempt that is over to its user's usage. The engine's times are used, so the sum is
    /// right across a restart.
    pub fn record_usage(&mut self, id: AllocationId, took: Span, now: Time) {
        let lease = &self.leases[&id];
        let tenant = self.accounts[&lease.job].tenant;
        let usage = self.usage.all.entry(tenant).or_default();
        usage.add(&lease.amounts, &self.cluster.capacity.total, took, now);
        self.usage.unsaved.insert(tenant);
    }

    /// The dominant share that the user has now, plus the one of late. The lowest goes first.
    pub(super) fn user_share(&self, tenant: Tenant, now: Time) -> u64 {
        let queue = &self.queues[tenant.queue];
        if queue.spec.fair_share == Some(false) {
            return 0;
        }
        let totals = queue.users.get(&tenant.user);
        let present = totals.map(|totals| totals.used.dominant_share(&self.cluster.capacity.total));
        let usage = self.usage.all.get(&tenant);
        let recent = usage.map_or(0.0, |usage| usage.recent(now));
        present.unwrap_or(0).saturating_add((recent * Amounts::WHOLE as f64) as u64)
    }

    /// Every user's usage, by queue and then by user.
    pub fn users(&self, now: Time) -> Vec<UserStatus> {
        let mut all = self.usage.all.clone();
        for queue in self.queues.all().filter(|queue| !self.queues.has_children(queue.id)) {
            for &user in queue.users.keys() {
                all.entry(Tenant { queue: queue.id, user }).or_default();
            }
        }
        for lease in self.leases.values() {
            let Some(work) = lease.occupancy.work else { continue };
            let usage = all.entry(self.accounts[&lease.job].tenant).or_default();
            usage.add(
                &lease.amounts,
                &self.cluster.capacity.total,
                now.since(work.running_since),
                now,
            );
        }
        let describe = |(tenant, usage): (Tenant, UserUsage)| {
            let own = self.queues.get(tenant.queue).and_then(|queue| queue.users.get(&tenant.user));
            let (queue, user) = self.queues.ids.names(tenant);
            UserStatus {
                holds: own.map(|own| own.used.clone()).unwrap_or_default(),
                jobs: own.map_or(0, |own| own.jobs),
                recent_share: usage.recent(now),
                queue,
                user,
                usage,
            }
        };
        let mut statuses: Vec<_> = all.into_iter().map(describe).collect();
        statuses.sort_by(|one, other| (&one.queue, &one.user).cmp(&(&other.queue, &other.user)));
        statuses
    }
}
