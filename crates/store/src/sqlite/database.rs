//! The database's layout and settings.

use std::{fs, time::Duration};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use super::{
    error::SqliteError,
    files::{DATABASE, DRAFT, Files, if_present},
    record::Head,
    writer::Writer,
};
use crate::{MemoryStore, interface::FORMAT};

pub const APPLICATION_ID: u32 = u32::from_be_bytes(*b"GNGR");
pub const PAGE_BYTES: usize = 4096;

// Root pages follow from the order in which the tables are created, and nothing ever moves them,
// so salvage finds the tables even when the page that lists them is lost.
pub const RECORDS_ROOT: u32 = 2;
pub const HEAD_ROOT: u32 = 3;
pub const LARGE_ROOT: u32 = 4;

const CACHE_KIB: u32 = 1024;
/// What a log shrinks back to after a huge batch or a slow reader has stretched it.
const LOG_LIMIT_BYTES: u32 = 8 << 20;
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// Writes a whole, synced database under the draft's name.
pub fn build_draft(files: &Files, entries: &MemoryStore, head: Head) -> Result<(), SqliteError> {
    if_present(fs::remove_file(files.path(DRAFT)))?;
    // Created here for its mode, which SQLite passes on to the log and its index.
    let draft = files.open_or_create(DRAFT)?;
    let connection =
        Connection::open_with_flags(files.path(DRAFT), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES};
         PRAGMA auto_vacuum = NONE;
         PRAGMA journal_mode = OFF;
         PRAGMA synchronous = OFF;
         BEGIN;
         PRAGMA application_id = {APPLICATION_ID};
         PRAGMA user_version = {FORMAT};
         CREATE TABLE records (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
         CREATE TABLE head (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
         CREATE TABLE large (key BLOB NOT NULL, value BLOB NOT NULL, id INTEGER PRIMARY KEY);
         CREATE VIEW entries (key, value) AS SELECT key, CASE typeof(value)
             WHEN 'integer' THEN (SELECT large.value FROM large WHERE id = records.value)
             ELSE value END FROM records;"
    ))?;
    let mut writer = Writer::new(&connection)?;
    for (key, value) in entries.iter() {
        writer.put(key, value)?;
    }
    drop(writer);
    head.write(&connection)?;
    connection.execute_batch("COMMIT; PRAGMA journal_mode = WAL;")?;
    connection.close().map_err(|(_, error)| error)?;
    Ok(draft.sync_all()?)
}

pub fn format(connection: &Connection) -> Result<u32, SqliteError> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// Sets the format to ours, as a part of the transaction that is under way.
pub fn raise_format(connection: &Connection) -> Result<(), SqliteError> {
    Ok(connection.pragma_update(None, "user_version", FORMAT)?)
}

pub fn connect(files: &Files) -> Result<Connection, SqliteError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(files.path(DATABASE), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA cache_size = -{CACHE_KIB};
         PRAGMA temp_store = MEMORY;
         PRAGMA journal_size_limit = {LOG_LIMIT_BYTES};"
    ))?;
    Ok(connection)
}

/// A connection that changes no byte: it takes no locks, and keeps the log's index in memory.
pub fn connect_to_inspect(files: &Files) -> Result<Connection, SqliteError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let connection = Connection::open_with_flags_and_vfs(files.path(DATABASE), flags, "unix-none")?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(connection)
}
