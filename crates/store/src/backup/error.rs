//! What can go wrong with a backup or a restore.

use std::io;

use crate::StoreError;

/// Why a backup could not be written or restored.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("this is not a Ganger backup")]
    NotABackup,
    #[error("the backup was made by a newer ganger")]
    Newer,
    #[error("the backup is cut short at byte {at}")]
    Truncated { at: u64 },
    #[error("the backup is damaged at byte {at}: {what}")]
    Damaged { at: u64, what: &'static str },
    #[error("the store is not empty, and a restore overwrites nothing")]
    NotEmpty,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
