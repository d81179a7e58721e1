//! Gives a store its [`InstallationId`] and its [`Succession`].
//!
//! Both commit, so they must be settled before the store is handed to a controller.

use ganger_core::Counters;
use ganger_store::{Batch, Read, Store, StoreError};

use super::{Writes, read};
use crate::{
    keys::{self, Key},
    schema::{InstallationId, Stored, Succession},
};

fn put(store: &mut impl Store, key: Key, record: &impl Stored) -> Result<(), StoreError> {
    let mut writes = Writes::default();
    writes.put(key, record);
    store.commit(&Batch { fence: store.revision()?, ops: writes.published, watermark: 0 }).map(drop)
}

impl InstallationId {
    /// The store's id, which becomes `fresh` if it has none.
    pub fn of(store: &mut impl Store, fresh: Self) -> Result<Self, StoreError> {
        if let Some(stored) = read::get(store, keys::installation())? {
            return Ok(stored);
        }
        put(store, keys::installation(), &fresh).map(|()| fresh)
    }
}

impl Succession {
    /// Opens the succession of a store that has no id yet.
    pub fn open_if_new(store: &mut impl Store) -> Result<(), StoreError> {
        match read::get::<InstallationId>(store, keys::installation())? {
            Some(_) => Ok(()),
            None => Self::Open.save(store),
        }
    }

    /// `None` also for one that was still open when the store gave out an id.
    pub fn load(store: &impl Read) -> Result<Option<Self>, StoreError> {
        let counters: Counters = read::get(store, keys::counters())?.unwrap_or_default();
        let stored = read::get(store, keys::succession())?;
        Ok(stored.filter(|succession| *succession != Self::Open || counters.job.0 == 0))
    }

    pub fn save(self, store: &mut impl Store) -> Result<(), StoreError> {
        put(store, keys::succession(), &self)
    }
}

/// The store's counters, which begin above the ids of its predecessors.
pub fn counters(store: &impl Read) -> Result<Counters, StoreError> {
    let mut counters: Counters = read::get(store, keys::counters())?.unwrap_or_default();
    if let Some(Succession::Of { last_job, last_attempt, .. }) =
        read::get(store, keys::succession())?
    {
        counters.job = counters.job.max(last_job);
        counters.attempt = counters.attempt.max(last_attempt);
    }
    Ok(counters)
}
