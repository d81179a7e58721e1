//! Gives a store its [`InstallationId`].

use ganger_store::{Batch, Store, StoreError};

use super::{Writes, read};
use crate::{keys, schema::InstallationId};

impl InstallationId {
    /// The store's id, which becomes `fresh` if it has none. This commits, so it must be called
    /// before the store is handed to a controller.
    pub fn of(store: &mut impl Store, fresh: Self) -> Result<Self, StoreError> {
        if let Some(stored) = read::get(store, keys::installation())? {
            return Ok(stored);
        }
        let mut writes = Writes::default();
        writes.put(keys::installation(), &fresh);
        store.commit(&Batch { fence: store.revision()?, ops: writes.published, watermark: 0 })?;
        Ok(fresh)
    }
}
