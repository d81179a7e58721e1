//! Finds the snapshots that no job uses any more. The server deletes their files.
//!
//! The store has a key for each job that uses a snapshot, and a *review* for each snapshot that may
//! have lost its last user. A review is stored before its file appears, and deleted only after the
//! file has gone, so no crash leaves a file that nothing leads to.

use ganger_core::Time;
use ganger_spec::{SnapshotId, Span};
use ganger_store::{Op, Order, Read, StoreError};

use crate::{
    keys::{self, Key},
    storage::{Writes, read},
};

/// How long an upload waits for its first job.
pub const FIRST_USE_TIMEOUT: Span = Span::secs(3600);
const REVIEWS_PER_STEP: usize = 64;

/// Works through the stored reviews as they fall due.
#[derive(Debug, Default)]
pub struct SnapshotReviews {
    /// When the earliest review is due.
    next: Option<Time>,
    /// The reviews that were handled last. The next commit deletes them, once their files are gone.
    done: Vec<Key>,
}

fn parse(key: &[u8]) -> Option<(Time, SnapshotId)> {
    let (at, rest) = key.get(1..)?.split_first_chunk()?;
    Some((Time(u64::from_be_bytes(*at)), keys::snapshot_in(rest)?))
}

impl SnapshotReviews {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let first = read::first(store, keys::snapshot_reviews(), Order::Ascending)?;
        let next = first.map(|(key, _)| parse(&key).map_or(Time(0), |(at, _)| at));
        Ok(Self { next, done: Vec::new() })
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.next
    }

    pub fn add(&mut self, writes: &mut Writes, at: Time, snapshot: &SnapshotId) {
        let key = keys::snapshot_review(at, snapshot);
        self.done.retain(|done| done.0 != key.0);
        writes.mark(key);
        self.wake_at(at);
    }

    fn wake_at(&mut self, time: Time) {
        self.next = Some(self.next.map_or(time, |next| next.min(time)));
    }

    /// Handles the reviews that are due, and returns the snapshots that are unused. `writes` must
    /// hold all of this commit's new uses.
    pub fn work(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        now: Time,
    ) -> Result<Vec<SnapshotId>, StoreError> {
        if self.next.is_none_or(|next| next > now) {
            return Ok(Vec::new());
        }
        let is_putting = |writes: &Writes, Key(prefix): &Key| {
            let is_put = |op: &Op| matches!(op, Op::Put { key, .. } if key.starts_with(prefix));
            writes.published.iter().any(is_put)
        };
        let (from, to) = read::under(keys::snapshot_reviews());
        let stored = store.scan(&from, &to, Order::Ascending, 2 * REVIEWS_PER_STEP + 1)?;
        let done = std::mem::take(&mut self.done);
        let mut unused = Vec::new();
        // A review that is not stored yet is found by the next step.
        self.next = is_putting(writes, &keys::snapshot_reviews()).then_some(Time(0));
        for (key, _) in
            stored.into_iter().filter(|(key, _)| done.iter().all(|Key(done)| done != key))
        {
            let review = parse(&key);
            let at = review.as_ref().map_or(now, |(at, _)| *at);
            self.wake_at(at);
            if at > now || self.done.len() == REVIEWS_PER_STEP {
                break;
            }
            // A review that is asked for again is about a change that the store does not show yet.
            let key = Key(key);
            if is_putting(writes, &key) {
                continue;
            }
            self.done.push(key);
            let Some((_, snapshot)) = review else { continue };
            let uses = keys::uses_of(&snapshot);
            if !is_putting(writes, &uses) && read::first(store, uses, Order::Ascending)?.is_none() {
                unused.push(snapshot);
            }
        }
        for key in done {
            writes.delete(key);
        }
        Ok(unused)
    }

    /// Keeps the reviews that were salvaged, and adds one for every snapshot in use, since its jobs
    /// may be lost.
    pub fn repair(salvaged: &impl Read, writes: &mut Writes, now: Time) -> Result<(), StoreError> {
        let reviews = read::collect(salvaged, keys::snapshot_reviews(), |key, _| Ok(parse(key)))?;
        let used = read::collect(salvaged, keys::snapshot_uses(), |key, _| {
            Ok(keys::snapshot_in(&key[1..]))
        })?;
        let used = used.into_iter().flatten().map(|snapshot| (now + FIRST_USE_TIMEOUT, snapshot));
        for (at, snapshot) in reviews.into_iter().flatten().chain(used) {
            writes.mark(keys::snapshot_review(at, &snapshot));
        }
        Ok(())
    }
}
