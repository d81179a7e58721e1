//! The database as numbered pages, read without SQLite and never written.
//!
//! Closing a file drops every lock that the process has on it, SQLite's included, so this is only
//! for a store that is not open.

use std::{fs::File, io, os::unix::fs::FileExt};

use super::{
    database::{APPLICATION_ID, PAGE_BYTES},
    error::SqliteError,
    files::{DATABASE, Files, LOG, if_present},
    record::Head,
    wal::IntactLog,
};
use crate::interface::{FORMAT, OLDEST_FORMAT};

const MAGIC: &[u8] = b"SQLite format 3\0";
const USER_VERSION_AT: usize = 60;
const APPLICATION_ID_AT: usize = 68;

/// The newest committed copy of each page, whether it is in the database or in the intact part of
/// the log.
pub struct Pages {
    database: Option<File>,
    log: Option<File>,
    intact: IntactLog,
    pub count: u32,
}

impl Pages {
    /// Refuses a newer format, whose pages may mean anything.
    pub fn open(files: &Files) -> Result<Self, SqliteError> {
        let database = if_present(File::open(files.path(DATABASE)))?;
        let log = if_present(File::open(files.path(LOG)))?;
        let intact = log.as_ref().map(IntactLog::scan).transpose()?.unwrap_or_default();
        let in_database = (files.size(DATABASE)? / PAGE_BYTES as u64) as u32;
        let count = intact.pages.keys().copied().fold(in_database, u32::max);
        let pages = Self { database, log, intact, count };
        match pages.format() {
            Some(found) if found > FORMAT => Err(SqliteError::Newer(found)),
            _ => Ok(pages),
        }
    }

    /// Whether the header is that of a Ganger store, in a format that has ever been written.
    pub fn has_sound_header(&self) -> bool {
        self.format().is_some_and(|format| format >= OLDEST_FORMAT)
    }

    /// The store's format, or `None` unless the header is that of a Ganger store.
    pub fn format(&self) -> Option<u32> {
        let header = self.read(1).ok()?;
        let is_ours =
            header.starts_with(MAGIC) && u32_at(&header, APPLICATION_ID_AT)? == APPLICATION_ID;
        if is_ours { u32_at(&header, USER_VERSION_AT) } else { None }
    }

    pub fn read(&self, page: u32) -> io::Result<Vec<u8>> {
        let (name, offset) = self.locate(page);
        let file = if name == LOG { &self.log } else { &self.database };
        let mut bytes = vec![0; PAGE_BYTES];
        file.as_ref().ok_or(io::ErrorKind::NotFound)?.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    fn locate(&self, page: u32) -> (&'static str, u64) {
        match self.intact.pages.get(&page) {
            Some(&offset) => (LOG, offset),
            None => (DATABASE, u64::from(page.saturating_sub(1)) * PAGE_BYTES as u64),
        }
    }

    pub fn describe_bad_page(&self, page: u32) -> String {
        let (name, offset) = self.locate(page);
        format!("{name} has a bad page at byte {offset} (page {page})")
    }

    /// Says what is missing from a store that has come as far as `found`, if anything is.
    pub fn describe_loss(&self, found: Head, marked: Head) -> Option<String> {
        let first = found.revision.0 + 1;
        let last = marked.revision.0;
        let lost = match last.checked_sub(first)? {
            0 => format!("commit {last} is lost"),
            _ => format!("commits {first} to {last} are lost"),
        };
        Some(format!("{lost}: {LOG} is bad or cut short at byte {}", self.intact.end))
    }
}

pub fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}
