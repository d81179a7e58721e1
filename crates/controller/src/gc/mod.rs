//! Deletes jobs that have expired or been removed, and snapshots that no job uses.
//!
//! A job goes in two phases. One small batch hides it and puts it in the trash, and later batches
//! delete its data a bounded piece at a time, so a huge job never holds up a step.

mod snapshots;
mod usage;

use std::ops::ControlFlow;

use ganger_core::{JobRecord, Time};
use ganger_spec::{JobId, Span};
use ganger_store::{Order, Read, StoreError};
pub use snapshots::{FIRST_USE_TIMEOUT, SnapshotReviews};

use crate::{
    keys::{self, Key},
    schema,
    storage::{Uses, Writes, indexes, load, read},
};

const JOBS_PER_STEP: usize = 64;
const DELETES_PER_STEP: usize = 1000;
/// How soon to look again at a job that is due but in use.
const RECHECK_INTERVAL: Span = Span::secs(1);

/// Does a bounded share of the deleting in each step.
///
/// Finished jobs are only in the store, indexed by their expiry. So however many there are, all
/// that is in memory for them is the earliest of those times.
#[derive(Debug, Default)]
pub struct GarbageCollector {
    next_expiry: Option<Time>,
    has_trash: bool,
    /// The jobs that the batch under way hides, or that were found in the trash after a crash.
    removed: Vec<JobId>,
    pub reviews: SnapshotReviews,
    pub usage: usage::UsageExpiry,
}

impl GarbageCollector {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let first = read::first(store, keys::expiries(), Order::Ascending)?;
        Ok(Self {
            next_expiry: first.map(|(key, _)| keys::expiry_in(&key)),
            has_trash: false,
            reviews: SnapshotReviews::restore(store)?,
            usage: usage::UsageExpiry::default(),
            removed: read::indexed_jobs(store, keys::trash())?,
        })
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let own = if self.has_trash { Some(Time(0)) } else { self.next_expiry };
        earlier(own, self.reviews.next_deadline())
    }

    /// Notes when a job will expire, if it has ended.
    pub fn job_changed(&mut self, record: &JobRecord) {
        self.next_expiry = earlier(self.next_expiry, indexes::expiry(record));
    }

    pub fn is_removing(&self, id: JobId) -> bool {
        self.removed.contains(&id)
    }

    /// Hides a job, and puts it in the trash.
    pub fn remove(&mut self, writes: &mut Writes, record: &JobRecord) {
        for entry in indexes::of(record) {
            writes.delete(entry);
        }
        writes.delete(keys::job(record.id));
        let trash = keys::trash().u64(record.id.0);
        match &record.environment {
            Some(digest) => writes.put(trash, digest),
            None => writes.mark(trash),
        }
        if let Some(snapshot) = &record.snapshot {
            self.reviews.add(writes, Time(0), snapshot);
        }
        self.removed.push(record.id);
    }

    /// Adds one step's worth of work to `writes`.
    pub fn work(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        uses: &mut Uses,
        now: Time,
        in_use: impl Fn(JobId) -> bool,
    ) -> Result<(), StoreError> {
        if self.has_trash {
            self.has_trash = empty_trash(store, writes, uses)?;
        }
        if self.next_expiry.is_some_and(|next| next <= now) {
            self.expire(store, writes, now, in_use)?;
        }
        Ok(())
    }

    /// The jobs that the batch under way hides.
    pub fn take_removed(&mut self) -> Vec<JobId> {
        self.has_trash |= !self.removed.is_empty();
        std::mem::take(&mut self.removed)
    }

    fn expire(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        now: Time,
        in_use: impl Fn(JobId) -> bool,
    ) -> Result<(), StoreError> {
        let mut next = None;
        let mut recheck = None;
        read::visit(store, read::under(keys::expiries()), Order::Ascending, |key, _| {
            let due = keys::expiry_in(key);
            let id = keys::indexed_job(key);
            if due > now || self.removed.len() >= JOBS_PER_STEP {
                next = Some(due);
                return Ok(ControlFlow::Break(()));
            }
            if in_use(id) {
                recheck = Some(now + RECHECK_INTERVAL);
            } else if !self.is_removing(id)
                && let Some(record) = load::record(store, id)?
            {
                self.remove(writes, &record);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.next_expiry = earlier(next, recheck);
        Ok(())
    }
}

/// Deletes one step's worth of removed jobs' data. Returns whether there may be more.
fn empty_trash(
    store: &impl Read,
    writes: &mut Writes,
    uses: &mut Uses,
) -> Result<bool, StoreError> {
    let (from, to) = read::under(keys::trash());
    let trash = store.scan(&from, &to, Order::Ascending, JOBS_PER_STEP)?;
    let mut budget = DELETES_PER_STEP;
    for (trash_key, environment) in &trash {
        let id = keys::indexed_job(trash_key);
        let events = keys::events(id);
        let (from, to) = read::under(keys::data(id));
        for (key, _) in store.scan(&from, &to, Order::Ascending, budget)? {
            if key.starts_with(&events.0) {
                writes.delete(keys::event_feed().u64(keys::last_u64(&key, 0)));
            }
            writes.delete(Key(key));
            budget -= 1;
        }
        if budget == 0 {
            return Ok(true);
        }
        writes.delete(Key(trash_key.clone()));
        if !environment.is_empty() {
            let touched = uses.remove(store, writes, schema::decode(trash_key, environment)?)?;
            budget = budget.saturating_sub(touched);
            if budget == 0 {
                return Ok(true);
            }
        }
    }
    Ok(trash.len() == JOBS_PER_STEP)
}

fn earlier(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    [one, other].into_iter().flatten().min()
}
