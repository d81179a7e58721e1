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

#[cfg(test)]
mod tests {
    use ganger_api::{AccessRole, Token};
    use ganger_core::Time;
    use ganger_spec::{JobId, Name};
    use ganger_store::MemoryStore;

    use super::*;
    use crate::{Controller, TokenRecord, repair};

    #[test]
    fn a_repair_keeps_the_id_and_the_tokens() {
        let (mut store, now, name) = (MemoryStore::default(), Time(1), Name::resembling("ann"));
        InstallationId::of(&mut store, InstallationId(1)).unwrap();
        let (rights, created_at) = (AccessRole::Viewer.into(), ganger_core::Date(1).timestamp());
        let token =
            Token { name: name.clone(), rights, account: None, created_at, created_by: name };
        let record = TokenRecord { token, hash: [7; 32] };
        let mut controller = Controller::open(store, now).unwrap();
        controller.create_token(record.clone()).unwrap();
        controller.commit(now, |_| false).unwrap();

        let mut store = repair(&controller.into_store(), JobId(0), now).unwrap().store;
        assert_eq!(InstallationId::of(&mut store, InstallationId(2)), Ok(InstallationId(1)));
        assert!(Controller::open(store, now).unwrap().tokens().eq([&record]));
    }
}
