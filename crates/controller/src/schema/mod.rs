//! The version of what is stored, and how an older store is brought up to date.
//!
//! The schema is the layout of the [keys](crate::keys) and the JSON of the records. It is apart
//! from a store's format, which is the store's own business. Each change to it is an entry in
//! [`migrations`], and has up to two parts:
//!
//! - A change to the shape of a record is made whenever an older record is read, as every record
//!   says which schema wrote it. Nothing is rewritten for that, so history costs nothing.
//! - A change that moves data between keys is made to live jobs when the store is opened, a batch
//!   at a time. Each batch notes how far it has come, so after a crash the next goes on from there.

mod json;
mod kinds;
mod migrate;
mod migrations;
mod record;
#[cfg(test)]
mod samples;

use std::io;

use ganger_spec::JobId;
use ganger_store::{BackupError, Read, StoreError};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    kinds::Stored,
    migrate::migrate,
    migrations::awaited_within_record,
    record::{Unreadable, decode, encode},
};
use crate::{keys, load};

/// The schema that this program writes.
pub const VERSION: u32 = FIRST_VERSION + migrations::ALL.len() as u32;

/// The schema of a store, or of a record, that names none.
const FIRST_VERSION: u32 = 1;

/// How far a store has been migrated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Progress {
    version: u32,
    /// While the migration to `version` is under way, the first live job that it has yet to do.
    next_job: Option<JobId>,
}

impl Progress {
    /// Like any record, this one cannot be read if a newer program has written it.
    fn of(store: &impl Read) -> Result<Self, StoreError> {
        let unversioned = Self { version: FIRST_VERSION, next_job: None };
        let progress = load::get(store, keys::schema())?.unwrap_or(unversioned);
        if progress.version > VERSION {
            return Err(newer(progress.version));
        }
        Ok(progress)
    }
}

/// Fails if a newer program has written to the store, and for no other reason: any other trouble
/// is for whoever opens the store to report.
pub fn refuse_newer(store: &dyn Read) -> Result<(), StoreError> {
    match Progress::of(&store) {
        Err(newer @ StoreError::NewerSchema { .. }) => Err(newer),
        _ => Ok(()),
    }
}

/// Fails if a newer program has made the backup.
pub fn refuse_newer_backup(backup: impl io::Read) -> Result<(), BackupError> {
    let stored = ganger_store::find_in_backup(backup, &keys::schema().0)?;
    match stored.map(|value| decode::<Progress>(&value)) {
        Some(Err(Unreadable::Newer(_))) => Err(BackupError::Newer),
        _ => Ok(()),
    }
}

pub(crate) fn newer(found: u32) -> StoreError {
    StoreError::NewerSchema { found, supported: VERSION }
}
