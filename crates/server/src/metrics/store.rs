//! Counts the work done on the store, so that its growth can be checked without a stopwatch.

use std::{
    ops::{Deref, DerefMut},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use ganger_store::{Batch, Entry, Order, Read, Revision, Store, StoreError};

/// How many commits were made, and how many records were written and read, since the start.
#[derive(Debug, Default)]
pub struct StoreCounters {
    pub commits: AtomicU64,
    pub written: AtomicU64,
    pub read: AtomicU64,
}

/// A store or a reader that counts its work.
pub struct Metered<P> {
    pub store: P,
    pub counters: Arc<StoreCounters>,
}

impl<P: Deref<Target: Read>> Read for Metered<P> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.counters.read.fetch_add(1, Relaxed);
        self.store.get(key)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let entries = self.store.scan(from, to, order, limit)?;
        self.counters.read.fetch_add(entries.len() as u64, Relaxed);
        Ok(entries)
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        self.store.watermark()
    }
}

impl<P: DerefMut<Target: Store>> Store for Metered<P> {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.store.revision()
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        let revision = self.store.commit(batch)?;
        self.counters.commits.fetch_add(1, Relaxed);
        self.counters.written.fetch_add(batch.ops.len() as u64, Relaxed);
        Ok(revision)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        self.store.check_room()
    }
}
