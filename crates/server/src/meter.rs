//! Counts the work done on the store, so that its growth can be checked without a stopwatch.

use std::{
    ops::{Deref, DerefMut},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use ganger_store::{Batch, Entry, Order, Read, Revision, Store, StoreError};

#[derive(Debug, Default)]
pub struct Meter {
    pub commits: AtomicU64,
    pub written: AtomicU64,
    pub read: AtomicU64,
}

/// `P` points to a store or to a reader.
pub struct Metered<P>(pub P, pub Arc<Meter>);

impl<P: Deref<Target: Read>> Read for Metered<P> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.1.read.fetch_add(1, Relaxed);
        self.0.get(key)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let entries = self.0.scan(from, to, order, limit)?;
        self.1.read.fetch_add(entries.len() as u64, Relaxed);
        Ok(entries)
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        self.0.watermark()
    }
}

impl<P: DerefMut<Target: Store>> Store for Metered<P> {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.0.revision()
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        let revision = self.0.commit(batch)?;
        self.1.commits.fetch_add(1, Relaxed);
        self.1.written.fetch_add(batch.ops.len() as u64, Relaxed);
        Ok(revision)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        self.0.check_room()
    }
}
