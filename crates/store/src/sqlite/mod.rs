//! The store on disk: an SQLite database in write-ahead mode.
//!
//! SQLite trusts its disk. It has no checksum on a page, and takes a damaged log for one that a
//! crash cut short. So each value carries a checksum (`record`), a side file remembers how far the
//! store had come (`mark`), and the files are checked before anything writes to them (`inspect`).

mod ballast;
mod btree;
mod database;
mod error;
mod files;
mod inspect;
mod mark;
mod pages;
mod reader;
mod record;
mod repair;
mod wal;
mod writer;

use std::{path::Path, sync::Arc};

use rusqlite::{Transaction, TransactionBehavior};

use self::{
    ballast::Ballast,
    error::SqliteError,
    files::Files,
    mark::{Condition, Mark, MarkFile, Stamp},
    record::Head,
    writer::Writer,
};
pub use self::{reader::SqliteReader, repair::Salvage};
use crate::{
    Batch, Entry, MemoryStore, Op, Order, Read, Revision, Store, StoreError, backup,
    interface::FORMAT, limits,
};

/// The one writer of a store on disk.
///
/// A commit returns once it is synced. Dropping the store without [`Sqlite::close`] is as safe as a
/// crash. Once any connection has met damage, nothing more is written.
#[derive(Debug)]
pub struct Sqlite {
    db: SqliteReader,
    head: Head,
    format: u32,
    mark: MarkFile,
    ballast: Ballast,
}

impl Sqlite {
    /// The files that a store has in its folder while it is open, but for the ballast.
    pub const FILES: [&str; 4] = [files::DATABASE, files::LOG, files::LOG_INDEX, files::MARK];

    /// Opens the store in `dir`, or creates one. A damaged or newer store is left as it is.
    /// The caller sees to it that no other process has the store open.
    pub fn open(dir: &Path) -> Result<Self, StoreError> {
        Self::open_if(dir, |_| Ok(()))
    }

    /// Like [`Self::open`], but `check` first sees the records of a store that exists. If it
    /// fails, no byte of any file has changed.
    pub fn open_if(
        dir: &Path,
        check: impl FnOnce(&dyn Read) -> Result<(), StoreError>,
    ) -> Result<Self, StoreError> {
        let files = Files::in_folder(dir);
        let report = |error: SqliteError| error.report(&files);
        let head = inspect::inspect(&files).map_err(report)?;
        if head.is_some() {
            let connection = database::connect_to_inspect(&files).map_err(report)?;
            let untouched = SqliteReader::new(connection, files.clone(), Arc::default());
            check(&untouched)?;
        }
        let store = Self::start(&files, head).map_err(report)?;
        backup::check_not_restoring(&store)?;
        Ok(store)
    }

    /// Also opens a store whose restore was cut off.
    pub fn open_to_restore(dir: &Path) -> Result<Self, StoreError> {
        let files = Files::in_folder(dir);
        let opened = inspect::inspect(&files).and_then(|head| Self::start(&files, head));
        opened.map_err(|error| error.report(&files))
    }

    /// Opens the database for writing. `found` is the head that the inspection found, or `None` for
    /// a new store.
    fn start(files: &Files, found: Option<Head>) -> Result<Self, SqliteError> {
        let head = match found {
            Some(head) => head,
            None => {
                files.create_folder()?;
                database::build_draft(files, &MemoryStore::default(), Head::default())?;
                files.publish_draft()?;
                Head::default()
            }
        };
        let mut ballast = Ballast::find(files)?;
        let start = || -> Result<_, SqliteError> {
            let connection = database::connect(files)?;
            let mark = MarkFile::start(files, Mark { head, condition: Condition::InUse })?;
            Ok((connection, mark))
        };
        let (connection, mark) = start().or_else(|error| {
            if !error.may_lack_room() {
                return Err(error);
            }
            ballast.release();
            start()
        })?;
        // A full disk must not keep the store from being read; `check_room` tries again.
        let _ = ballast.check_room();
        let format = database::format(&connection)?;
        let db = SqliteReader::new(connection, files.clone(), Arc::default());
        Ok(Self { db, head, format, mark, ballast })
    }

    /// A connection for another thread. Readers and the writer never wait for each other.
    pub fn reader(&self) -> Result<SqliteReader, StoreError> {
        self.db.another()
    }

    /// Folds the log into the database and notes a clean stop, which spares the next open its
    /// full check. Failing at either loses nothing, so there is no error to handle.
    pub fn close(self) {
        if self.db.damage().is_none()
            && self.checkpoint("TRUNCATE")
            && let Ok(stamp) = Stamp::seal(&self.db.files)
        {
            self.write_mark(Condition::Closed(stamp));
        }
    }

    fn try_commit(&self, batch: &Batch) -> Result<Head, StoreError> {
        self.db.with_connection(|connection| {
            let transaction =
                Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            let before = Head::read(connection)?;
            if before.revision != batch.fence {
                return Err(SqliteError::Fenced);
            }
            if self.format < FORMAT {
                database::raise_format(connection)?;
            }
            let mut writer = Writer::new(connection)?;
            for op in &batch.ops {
                match op {
                    Op::Put { key, value } => writer.put(key, value)?,
                    Op::Delete { key } => writer.delete(key)?,
                }
            }
            let head = before.next(batch.watermark);
            head.write(connection)?;
            transaction.commit()?;
            Ok(head)
        })
    }

    /// Copies the log into the database, and returns whether all of it got there.
    fn checkpoint(&self, mode: &str) -> bool {
        let sql = format!("PRAGMA wal_checkpoint({mode})");
        let blocked = self
            .db
            .with_connection(|connection| Ok(connection.query_row(&sql, [], |row| row.get(0))?));
        blocked == Ok(false)
    }

    fn write_mark(&self, condition: Condition) {
        // A mark that lags only notices less, and must not fail a commit that is already durable.
        let _ = self.mark.write(Mark { head: self.head, condition });
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        if self.db.damage().is_some() {
            self.write_mark(Condition::Damaged);
        }
    }
}

impl Read for Sqlite {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.db.get(key)
    }

    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        self.db.scan(from, to, order, limit)
    }

    fn watermark(&self) -> Result<u64, StoreError> {
        self.db.watermark()
    }

    fn format(&self) -> Result<u32, StoreError> {
        Ok(self.format)
    }
}

impl Store for Sqlite {
    fn revision(&self) -> Result<Revision, StoreError> {
        Ok(self.db.with_connection(Head::read)?.revision)
    }

    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError> {
        limits::check(batch)?;
        if let Some(damage) = self.db.damage() {
            self.write_mark(Condition::Damaged);
            return Err(damage.clone());
        }
        self.head = match self.try_commit(batch) {
            Err(StoreError::Full(_)) => {
                self.ballast.release();
                // After a checkpoint the log starts over, in blocks that it already owns.
                self.checkpoint("PASSIVE");
                self.try_commit(batch)?
            }
            outcome => outcome?,
        };
        self.format = FORMAT;
        self.write_mark(Condition::InUse);
        Ok(self.head.revision)
    }

    fn check_room(&mut self) -> Result<(), StoreError> {
        self.ballast.check_room().map_err(|error| error.report(&self.db.files))
    }

    fn close_boxed(self: Box<Self>) {
        self.close();
    }
}
