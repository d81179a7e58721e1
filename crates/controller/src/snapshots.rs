//! Which snapshots are no longer used. Their files are the server's; the store has a key for each
//! job that uses one, and a review for each that may have lost its last. One time is in memory.
//!
//! A review is stored before its file appears, and deleted only after the file has gone, so no
//! crash leaves a file that nothing leads to.

use ganger_api::{Error, RestrictedAction};
use ganger_core::Time;
use ganger_spec::{SnapshotId, Span};
use ganger_store::{Op, Order, Read, Store, StoreError};

use crate::{
    Controller,
    encode::Writes,
    keys::{self, Key},
    load, unavailable,
};

/// How long an upload waits for its first job.
const UNUSED_FOR: Span = Span::secs(3600);
const REVIEWS_PER_STEP: usize = 64;

#[derive(Debug, Default)]
pub struct Reviews {
    next: Option<Time>,
    /// Those that the commit under way, or else the last, has dealt with.
    done: Vec<Key>,
}

fn parse(key: &[u8]) -> Option<(Time, SnapshotId)> {
    let (at, rest) = key.get(1..)?.split_first_chunk()?;
    Some((Time(u64::from_be_bytes(*at)), keys::snapshot_in(rest)?))
}

impl Reviews {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let first = load::first(store, keys::snapshot_reviews(), Order::Ascending)?;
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
        self.next = self.next.into_iter().chain([at]).min();
    }

    /// Returns those that are unused. `writes` must hold all new uses of this commit.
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
        let (from, to) = load::under(keys::snapshot_reviews());
        let stored = store.scan(&from, &to, Order::Ascending, 2 * REVIEWS_PER_STEP + 1)?;
        let (done, mut unused) = (std::mem::take(&mut self.done), Vec::new());
        // One that is not stored yet is found by the next step.
        self.next = is_putting(writes, &keys::snapshot_reviews()).then_some(Time(0));
        for (key, _) in stored.into_iter().filter(|(key, _)| done.iter().all(|it| it.0 != *key)) {
            let review = parse(&key);
            let at = review.as_ref().map_or(now, |(at, _)| *at);
            self.next = self.next.into_iter().chain([at]).min();
            if at > now || self.done.len() == REVIEWS_PER_STEP {
                break;
            }
            // One that is asked for again is about a change that the store does not show yet.
            let key = Key(key);
            if is_putting(writes, &key) {
                continue;
            }
            self.done.push(key);
            let Some((_, snapshot)) = review else { continue };
            let uses = keys::uses_of(&snapshot);
            if !is_putting(writes, &uses) && load::first(store, uses, Order::Ascending)?.is_none() {
                unused.push(snapshot);
            }
        }
        done.into_iter().for_each(|key| writes.delete(key));
        Ok(unused)
    }

    /// Keeps what was salvaged, and looks again at every snapshot, since its jobs may be lost.
    pub fn repair(salvaged: &impl Read, writes: &mut Writes, now: Time) -> Result<(), StoreError> {
        let reviews = load::collect(salvaged, keys::snapshot_reviews(), |key, _| Ok(parse(key)))?;
        let used = load::collect(salvaged, keys::snapshot_uses(), |key, _| {
            Ok(keys::snapshot_in(&key[1..]))
        })?;
        let used = used.into_iter().flatten().map(|snapshot| (now + UNUSED_FOR, snapshot));
        for (at, snapshot) in reviews.into_iter().flatten().chain(used) {
            writes.mark(keys::snapshot_review(at, &snapshot));
        }
        Ok(())
    }
}

impl<S: Store> Controller<S> {
    /// It must be committed before the snapshot's file appears.
    pub fn expect_snapshot(&mut self, now: Time, snapshot: &SnapshotId) -> Result<(), Error> {
        self.check_enabled(RestrictedAction::Submit)?;
        self.store.check_room().map_err(unavailable)?;
        self.janitor.reviews.add(&mut self.writes, now + UNUSED_FOR, snapshot);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ganger_spec::{Digest, Name};
    use ganger_store::MemoryStore;

    use super::*;

    #[test]
    fn an_upload_that_no_job_uses_is_given_up_until_its_deletion_is_sure() {
        let id = SnapshotId { owner: Name::resembling("ann"), digest: Digest([0; 32]) };
        let (start, due) = (Time(1), Time(1) + UNUSED_FOR);
        let mut control = Controller::open(MemoryStore::default(), start).unwrap();
        control.expect_snapshot(start, &id).unwrap();
        let unused = |control: &mut Controller<_>, now| {
            control.commit(now, |_| false).unwrap().unused_snapshots
        };
        assert_eq!([unused(&mut control, start), unused(&mut control, start)], [[], []]);
        assert_eq!(control.next_deadline(), Some(due));
        assert_eq!(unused(&mut control, due), std::slice::from_ref(&id));
        // As after a crash before the file was deleted.
        control.recover(due).unwrap();
        assert_eq!(unused(&mut control, due), [id]);
        assert_eq!(unused(&mut control, due), []);
        control.recover(due).unwrap();
        assert_eq!(control.next_deadline(), None);
    }
}
