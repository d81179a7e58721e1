//! What can go wrong inside the store, and how it is worded for the caller.

use std::io::{self, ErrorKind};

use rusqlite::{ErrorCode, ffi};

use super::files::Files;
use crate::{StoreError, interface::FORMAT};

/// A failure inside the store, before it is worded with the store's folder.
#[derive(Debug)]
pub enum SqliteError {
    Full(String),
    Damaged(String),
    Newer(u32),
    Fenced,
    Sqlite(rusqlite::Error),
    Io(io::Error),
}

impl SqliteError {
    pub fn may_lack_room(&self) -> bool {
        match self {
            // The log's index is mapped into memory, and its growth fails with a code of its own.
            Self::Sqlite(error) => {
                error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_SHMSIZE)
            }
            other => matches!(other, Self::Full(_)),
        }
    }

    pub fn report(self, files: &Files) -> StoreError {
        let folder = files.folder.display();
        match self {
            Self::Full(cause) => StoreError::Full(format!("{folder}: {cause}")),
            Self::Damaged(what) => StoreError::Damaged(format!(
                "{what}. To recover what is intact in {folder}, run `ganger server repair`"
            )),
            Self::Newer(found) => StoreError::Newer { found, supported: FORMAT },
            Self::Fenced => StoreError::Fenced,
            Self::Sqlite(error) => StoreError::Unavailable(format!("{folder}: {error}")),
            Self::Io(error) => StoreError::Unavailable(format!("{folder}: {error}")),
        }
    }
}

impl From<rusqlite::Error> for SqliteError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full("no space is left".into()),
            // This is all that SQLite says of an exceeded quota.
            _ if error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_WRITE) => {
                Self::Full("a write was refused, by a quota or by the device".into())
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Sqlite(error),
        }
    }
}

impl From<io::Error> for SqliteError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full(error.to_string()),
            _ => Self::Io(error),
        }
    }
}

impl From<rustix::io::Errno> for SqliteError {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}
