//! A store in memory, for simulation and for holding salvaged records.

use std::collections::BTreeMap;

use crate::{Batch, Entry, Op, Order, Read, Revision, Store, StoreError, limits};

/// A store that keeps every promise of the interface but durability.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MemoryStore {
    records: BTreeMap<Vec<u8>, Vec<u8>>,
    revision: Revision,
    watermark: u64,
}

impl MemoryStore {
    /// Every key and value, in the order of the keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.records.iter().map(|(key, value)| (key.as_slice(), value.as_slice()))
    }
}

impl FromIterator<Entry> for MemoryStore {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Self { records: entries.into_iter().collect(), ..Self::default() }
    }
}

impl Read for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.records.get(key).cloned())
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        if from >= to {
            return Ok(Vec::new());
        }
        let range = self.records.range(from.to_vec()..to.to_vec());
        let entries = range.map(|(key, value)| (key.clone(), value.clone()));
        Ok(match order {
            Order::Ascending => entries.take(limit).collect(),
            Order::Descending => entries.rev().take(limit).collect(),
        })
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        Ok(self.watermark)
    }
}

impl Store for MemoryStore {
    fn revision(&self) -> Result<Revision, StoreError> {
        Ok(self.revision)
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        limits::check(batch)?;
        if batch.fence != self.revision {
            return Err(StoreError::Fenced);
        }
        for op in &batch.ops {
            match op {
                Op::Put { key, value } => self.records.insert(key.clone(), value.clone()),
                Op::Delete { key } => self.records.remove(key),
            };
        }
        self.revision.0 += 1;
        self.watermark = self.watermark.max(batch.watermark);
        Ok(self.revision)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
}
