//! Reading through SQLite, with every value checked.

use std::sync::{Arc, OnceLock};

use rusqlite::Connection;

use super::{
    database,
    error::SqliteError,
    files::Files,
    record::{self, Head},
};
use crate::{Entry, Order, Read, Snapshots, StoreError};

/// A connection that reads a store beside its writer. Each value is checked against its checksum.
#[derive(Debug)]
pub struct SqliteReader {
    connection: Connection,
    pub(super) files: Files,
    /// The first damage that any connection met. From then on nothing is written.
    damage: Arc<OnceLock<StoreError>>,
}

impl SqliteReader {
    pub(super) fn new(
        connection: Connection,
        files: Files,
        damage: Arc<OnceLock<StoreError>>,
    ) -> Self {
        Self { connection, files, damage }
    }

    pub(super) fn another(&self) -> Result<Self, StoreError> {
        let connection = self.with_connection(|_| database::connect(&self.files))?;
        Ok(Self::new(connection, self.files.clone(), Arc::clone(&self.damage)))
    }

    /// Runs `read` on the store as it is now, whatever is committed meanwhile.
    pub fn snapshot<T>(&self, read: impl FnOnce(&Self) -> T) -> Result<T, StoreError> {
        let _transaction = self.with_connection(|connection| {
            let transaction = connection.unchecked_transaction()?;
            // A transaction's view is fixed by its first read.
            Head::read(connection)?;
            Ok(transaction)
        })?;
        Ok(read(self))
    }

    pub(super) fn damage(&self) -> Option<&StoreError> {
        self.damage.get()
    }

    /// Runs `work`, and remembers any damage that it meets.
    pub(super) fn with_connection<'a, T>(
        &'a self,
        work: impl FnOnce(&'a Connection) -> Result<T, SqliteError>,
    ) -> Result<T, StoreError> {
        work(&self.connection).map_err(|error| {
            let error = error.report(&self.files);
            if matches!(error, StoreError::Damaged(_)) {
                self.damage.get_or_init(|| error.clone());
            }
            error
        })
    }
}

impl Read for SqliteReader {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.with_connection(|connection| {
            let mut select =
                connection.prepare_cached("SELECT key, value FROM entries WHERE key = ?1")?;
            let mut rows = select.query([key])?;
            rows.next()?.map(|row| Ok(record::from_row(row)?.1.to_vec())).transpose()
        })
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let sql = match order {
            Order::Ascending => {
                "SELECT key, value FROM entries WHERE key >= ?1 AND key < ?2 ORDER BY key"
            }
            Order::Descending => {
                "SELECT key, value FROM entries WHERE key >= ?1 AND key < ?2 ORDER BY key DESC"
            }
        };
        self.with_connection(|connection| {
            let mut select = connection.prepare_cached(sql)?;
            let entries = select.query_and_then([from, to], |row| {
                record::from_row(row).map(|(key, value)| (key.to_vec(), value.to_vec()))
            })?;
            entries.take(limit).collect()
        })
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        Ok(self.with_connection(Head::read)?.watermark)
    }

    fn format(&self) -> Result<u32, StoreError> {
        self.with_connection(database::format)
    }
}

impl Snapshots for SqliteReader {
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Read)) -> Result<(), StoreError> {
        self.snapshot(|snapshot| read(snapshot))
    }
}
