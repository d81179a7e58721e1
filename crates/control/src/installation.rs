//! What tells one store from another, through backups and repairs.

use std::fmt;

use ganger_store::{Batch, Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::{encode::Writes, keys, load};

/// Random. It is displayed as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstallationId(pub u64);

impl InstallationId {
    /// The store's id, which becomes `fresh` if it has none. It commits, so it must come before
    /// the store is handed to a controller.
    pub fn of(store: &mut impl Store, fresh: Self) -> Result<Self, StoreError> {
        if let Some(stored) = load::get(store, keys::installation())? {
            return Ok(stored);
        }
        let mut writes = Writes::default();
        writes.put(keys::installation(), &fresh);
        store.commit(&Batch { fence: store.revision()?, ops: writes.published, watermark: 0 })?;
        Ok(fresh)
    }
}

impl fmt::Display for InstallationId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
