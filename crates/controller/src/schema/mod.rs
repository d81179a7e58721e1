//! The version of what is stored, and how records of an older version are read.
//!
//! The schema is the layout of the keys and the JSON of the records. It is apart from a store's
//! format, which is the store's own business. A change to the schema has up to two halves:
//!
//! - A change to the shape of a record is an entry in `migrations`. Every record says which schema
//!   wrote it, so the change is made whenever an older record is read. Nothing is written for that,
//!   and history costs nothing.
//! - A change that moves data between keys also has an entry in `storage::moves`. It is made to the
//!   live jobs when the store is opened.

mod codec;
mod json;
mod kinds;
mod migrations;
mod records;
#[cfg(test)]
mod samples;

use std::io;

use ganger_store::{BackupError, Read, StoreError};

pub(crate) use self::{
    codec::{damaged, decode, encode, field_of_first_schema},
    kinds::Stored,
    migrations::FIRST_VERSION,
    records::{Notification, ParentRecord, Progress, StoredPiece, UseCount, WebhookRecord},
};
pub use self::{
    migrations::VERSION,
    records::{InstallationId, Succession, TokenRecord},
};
use crate::keys;

/// How far a store has been migrated. Fails if a newer program has written to it.
pub(crate) fn progress(store: &dyn Read) -> Result<Progress, StoreError> {
    let key = keys::schema().0;
    let Some(stored) = store.get(&key)? else {
        return Ok(Progress { version: FIRST_VERSION, next_job: None });
    };
    let progress: Progress = decode(&key, &stored)?;
    if progress.version > VERSION {
        return Err(codec::newer(progress.version));
    }
    Ok(progress)
}

/// Fails if a newer program has written to the store, and for no other reason: any other error is
/// for whoever opens the store to report.
pub fn refuse_newer(store: &dyn Read) -> Result<(), StoreError> {
    match progress(store) {
        Err(newer @ StoreError::NewerSchema { .. }) => Err(newer),
        _ => Ok(()),
    }
}

/// Fails if a newer program has made the backup.
pub fn refuse_newer_backup(backup: impl io::Read) -> Result<(), BackupError> {
    let key = keys::schema().0;
    let stored = ganger_store::find_in_backup(backup, &key)?;
    match stored.map(|value| decode::<Progress>(&key, &value)) {
        Some(Err(StoreError::NewerSchema { .. })) => Err(BackupError::Newer),
        _ => Ok(()),
    }
}
