//! Expiry and removal. Finished jobs are only in the store, in order of expiry, so all that is
//! held for them is one time.
//!
//! A job goes in two moves: one small batch hides it and puts it in the trash, and later ones
//! delete its data a bounded piece at a time.

use ganger_core::{JobRecord, Time};
use ganger_spec::{JobId, Span};
use ganger_store::{Order, Read, StoreError};

use crate::{
    encode::{self, Writes},
    environments::Uses,
    keys::{self, Key},
    load,
    snapshots::Reviews,
};

const JOBS_PER_STEP: usize = 64;
const DELETES_PER_STEP: usize = 1000;
/// How soon to look again at a job that is due but in use.
const RECHECK: Span = Span::secs(1);

#[derive(Debug, Default)]
pub struct Janitor {
    next_expiry: Option<Time>,
    has_trash: bool,
    /// Hidden by the batch under way, or found in the trash after a crash.
    removed: Vec<JobId>,
    pub reviews: Reviews,
}

impl Janitor {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let first = load::first(store, keys::expiries(), Order::Ascending)?;
        Ok(Self {
            next_expiry: first.map(|(key, _)| Time(keys::last_u64(&key, 8))),
            has_trash: false,
            reviews: Reviews::restore(store)?,
            removed: load::collect(store, keys::trash(), |key, _| Ok(keys::indexed_job(key)))?,
        })
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let own = if self.has_trash { Some(Time(0)) } else { self.next_expiry };
        own.into_iter().chain(self.reviews.next_deadline()).min()
    }

    pub fn expect(&mut self, record: &JobRecord) {
        self.next_expiry = self.next_expiry.into_iter().chain(encode::expiry(record)).min();
    }

    pub fn is_removing(&self, id: JobId) -> bool {
        self.removed.contains(&id)
    }

    pub fn remove(&mut self, writes: &mut Writes, record: &JobRecord) {
        encode::indexes(record).for_each(|key| writes.delete(key));
        writes.delete(keys::job(record.id));
        let trash = keys::trash().u64(record.id.0);
        match &record.environment {
            Some(digest) => writes.put(trash, digest),
            None => writes.mark(trash),
        }
        record.snapshot.iter().for_each(|it| self.reviews.add(writes, Time(0), it));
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
        let (mut next, mut put_off) = (None, None);
        load::visit(store, load::under(keys::expiries()), Order::Ascending, |key, _| {
            let (due, id) = (Time(keys::last_u64(key, 8)), keys::indexed_job(key));
            if due > now || self.removed.len() >= JOBS_PER_STEP {
                next = Some(due);
                return Ok(std::ops::ControlFlow::Break(()));
            }
            if in_use(id) {
                put_off = Some(now + RECHECK);
            } else if let Some(record) = load::record(store, id)?.filter(|_| !self.is_removing(id))
            {
                self.remove(writes, &record);
            }
            Ok(std::ops::ControlFlow::Continue(()))
        })?;
        self.next_expiry = next.into_iter().chain(put_off).min();
        Ok(())
    }
}

/// Returns whether there may be more to do.
fn empty_trash(
    store: &impl Read,
    writes: &mut Writes,
    uses: &mut Uses,
) -> Result<bool, StoreError> {
    let (from, to) = load::under(keys::trash());
    let trash = store.scan(&from, &to, Order::Ascending, JOBS_PER_STEP)?;
    let mut budget = DELETES_PER_STEP;
    for (trash_key, environment) in &trash {
        let id = keys::indexed_job(trash_key);
        let (events, (from, to)) = (keys::events(id), load::under(keys::data(id)));
        for (key, _) in store.scan(&from, &to, Order::Ascending, budget)? {
            if key.starts_with(&events.0) {
                writes.delete(keys::feed().u64(keys::last_u64(&key, 0)));
            }
            writes.delete(Key(key));
            budget -= 1;
        }
        if budget == 0 {
            return Ok(true);
        }
        writes.delete(Key(trash_key.clone()));
        if !environment.is_empty() {
            let touched = uses.remove(store, writes, load::decode(trash_key, environment)?)?;
            budget = budget.saturating_sub(touched);
            if budget == 0 {
                return Ok(true);
            }
        }
    }
    Ok(trash.len() == JOBS_PER_STEP)
}
