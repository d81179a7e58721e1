//! The store in etcd, for several servers of which one leads (`election`).
//!
//! etcd bounds a transaction, and a batch has no bound. One that does not fit is first written as a
//! log (`redo`), which one key publishes. Then it is applied in pieces (`writer`), while readers
//! keep to the revision before the first of them (`reader`).

mod client;
mod compactor;
mod config;
mod election;
mod error;
mod layout;
mod leadership;
mod lock;
mod metadata;
mod reader;
mod redo;
mod split_points;

mod quota;
mod scan;

mod wire;
mod writer;

use std::{cell::RefCell, sync::Arc};

use self::{compactor::Compactor, quota::QuotaCheck, writer::Writer};
pub use self::{
    config::{ClientCertificate, Compaction, ConfigError, EtcdConfig, Login},
    election::Election,
    leadership::Leadership,
    reader::{EtcdReader, EtcdSnapshot},
};
use crate::{Batch, Entry, Order, Read, Revision, Store, StoreError, backup, limits};

/// The writer of a store in etcd, for one term as leader.
///
/// Every transaction checks that the term still lasts. Once it is over, commits fail as `Fenced`,
/// even ones that were sent before and arrive late.
#[derive(Debug)]
pub struct Etcd {
    reader: EtcdReader,
    /// The writer is in a cell because, after a failure, a read may have to finish a batch first.
    writer: RefCell<Writer>,
    quota: QuotaCheck,
    _compactor: Option<Compactor>,
}

impl Etcd {
    /// Opens the store, or creates one, and finishes any batch that the last leader published.
    /// A newer store is left as it is.
    pub fn open(config: &EtcdConfig, leadership: &Leadership) -> Result<Self, StoreError> {
        let store = Self::open_to_restore(config, leadership)?;
        backup::check_not_restoring(&store)?;
        Ok(store)
    }

    /// Also opens a store whose restore was cut off.
    pub fn open_to_restore(
        config: &EtcdConfig,
        leadership: &Leadership,
    ) -> Result<Self, StoreError> {
        let reader = EtcdReader::new(config)?;
        let mut writer = Writer::new(Arc::clone(&reader.client), leadership.term());
        writer.settle()?;
        let _compactor = Compactor::start(Arc::clone(&reader.client))?;
        Ok(Self { reader, writer: RefCell::new(writer), quota: QuotaCheck::default(), _compactor })
    }

    /// A reader for another thread. Readers and the writer never wait for each other.
    pub fn reader(&self) -> EtcdReader {
        self.reader.clone()
    }
}

impl Read for Etcd {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.reader.view(|range| self.writer.borrow_mut().read(range)).get(key)?)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let view = self.reader.view(|range| self.writer.borrow_mut().read(range));
        Ok(view.scan(from, to, order, limit)?)
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        Ok(self.writer.borrow_mut().whole_head()?.watermark)
    }

    fn format(&self) -> Result<u32, StoreError> {
        Ok(self.writer.borrow_mut().whole_head()?.format)
    }
}

impl Store for Etcd {
    fn revision(&self) -> Result<Revision, StoreError> {
        Ok(Revision(self.writer.borrow_mut().settle()?.revision))
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        limits::check(batch)?;
        let outcome = self.writer.get_mut().commit(batch).map_err(StoreError::from);
        if let Err(full @ StoreError::Full(_)) = &outcome {
            self.quota.note(Err(full.clone()));
        }
        outcome
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        self.quota.check(&self.reader.client)
    }
}
