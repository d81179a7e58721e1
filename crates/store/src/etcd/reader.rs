//! Reading beside the writer, from any server.

use std::{cell::Cell, sync::Arc};

use super::{
    client::{Call, Client},
    config::EtcdConfig,
    error::EtcdError,
    layout::Head,
    metadata::Metadata,
    scan::View,
    split_points::SplitPoints,
    wire::{Int, Range, RangeReply},
};
use crate::{Entry, Order, Read, Snapshots, StoreError, backup};

/// Takes snapshots of a store. It needs no leadership, and its clones share their connections.
#[derive(Debug, Clone)]
pub struct EtcdReader {
    pub(super) client: Arc<Client>,
    pub(super) split_points: Arc<SplitPoints>,
}

/// The store as it was after one batch.
#[derive(Debug)]
pub struct EtcdSnapshot<'a> {
    reader: &'a EtcdReader,
    head: Head,
    /// One of etcd's revisions at which the data matched `head`.
    pinned: Cell<Int>,
}

impl EtcdReader {
    /// Loads the certificates, and does not call etcd yet.
    pub fn new(config: &EtcdConfig) -> Result<Self, StoreError> {
        Ok(Self { client: Arc::new(Client::new(config)?), split_points: Arc::default() })
    }

    /// Runs `read` on the store as it is now, whatever is committed meanwhile.
    pub fn snapshot<T>(&self, read: impl FnOnce(&EtcdSnapshot) -> T) -> Result<T, StoreError> {
        let (head, pinned) = self.pin()?;
        let snapshot = EtcdSnapshot { reader: self, head, pinned: Cell::new(pinned) };
        backup::check_not_restoring(&snapshot)?;
        Ok(read(&snapshot))
    }

    fn pin(&self) -> Result<(Head, Int), EtcdError> {
        let Metadata { at, head, published, .. } = Metadata::read(&self.client)?;
        // A log changes the data only after it is published, and the head only as it goes.
        Ok((head, published.map_or(at, |published| published.create_revision)))
    }

    pub(super) fn view<F>(&self, read: F) -> View<'_, F> {
        View { layout: &self.client.layout, split_points: &self.split_points, read }
    }
}

impl Snapshots for EtcdReader {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Read)) -> Result<(), StoreError> {
        self.snapshot(|snapshot| read(snapshot))
    }
}

impl EtcdSnapshot<'_> {
    fn read(&self, range: Range) -> Result<RangeReply, EtcdError> {
        match self.read_pinned(&range) {
            // If nothing was committed since, a later revision of etcd's holds the same data.
            Err(EtcdError::Compacted) => match self.reader.pin()? {
                (head, pinned) if head.revision == self.head.revision => {
                    self.pinned.set(pinned);
                    self.read_pinned(&range)
                }
                _ => Err(EtcdError::Compacted),
            },
            outcome => outcome,
        }
    }

    fn read_pinned(&self, range: &Range) -> Result<RangeReply, EtcdError> {
        self.reader.client.range(&range.at(self.pinned.get()), &mut Call::default())
    }
}

impl Read for EtcdSnapshot<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.reader.view(|range| self.read(range)).get(key)?)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        Ok(self.reader.view(|range| self.read(range)).scan(from, to, order, limit)?)
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        Ok(self.head.watermark)
    }

    fn format(&self) -> Result<u32, StoreError> {
        Ok(self.head.format)
    }
}
