//! How values are stored: behind a checksum that covers their key too.

use rusqlite::{Connection, OptionalExtension, Row};

use super::error::SqliteError;
use crate::Revision;

fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    // The length keeps a record of nothing but zeros from passing.
    hasher.update(&(key.len() as u32).to_be_bytes());
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_be_bytes()
}

pub fn seal<'a>(key: &[u8], value: &[u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    buffer.clear();
    buffer.extend(checksum(key, value));
    buffer.extend(value);
    buffer
}

pub fn unseal<'a>(key: &[u8], sealed: &'a [u8]) -> Option<&'a [u8]> {
    let (stored, value) = sealed.split_first_chunk()?;
    (*stored == checksum(key, value)).then_some(value)
}

/// The key and the checked value of a `key, value` row.
pub fn from_row<'a>(row: &'a Row) -> Result<(&'a [u8], &'a [u8]), SqliteError> {
    let (Ok(key), Ok(sealed)) = (row.get_ref(0)?.as_blob(), row.get_ref(1)?.as_blob()) else {
        return Err(SqliteError::Damaged("a record is malformed".into()));
    };
    let value = unseal(key, sealed).ok_or_else(|| {
        SqliteError::Damaged(format!("the record {} fails its checksum", key.escape_ascii()))
    })?;
    Ok((key, value))
}

/// How far the store has come.
#[derive(Debug, Clone, Copy, Default)]
pub struct Head {
    pub revision: Revision,
    pub watermark: u64,
}

impl Head {
    const KEY: &[u8] = b"head";

    pub fn next(self, watermark: u64) -> Self {
        Self { revision: Revision(self.revision.0 + 1), watermark: self.watermark.max(watermark) }
    }

    pub fn encode(self) -> Vec<u8> {
        [self.revision.0.to_be_bytes(), self.watermark.to_be_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let ([revision, watermark], []) = bytes.as_chunks() else { return None };
        Some(Self {
            revision: Revision(u64::from_be_bytes(*revision)),
            watermark: u64::from_be_bytes(*watermark),
        })
    }

    pub fn read(connection: &Connection) -> Result<Self, SqliteError> {
        let mut select = connection.prepare_cached("SELECT value FROM head")?;
        let decode =
            |row: &Row| Self::decode(unseal(Self::KEY, row.get_ref(0).ok()?.as_blob().ok()?)?);
        let head = select.query_row([], |row| Ok(decode(row))).optional()?;
        head.flatten()
            .ok_or_else(|| SqliteError::Damaged("the count of commits is unreadable".into()))
    }

    pub fn write(self, connection: &Connection) -> Result<(), SqliteError> {
        let mut replace = connection.prepare_cached("REPLACE INTO head VALUES (?1, ?2)")?;
        replace.execute((Self::KEY, seal(Self::KEY, &self.encode(), &mut Vec::new())))?;
        Ok(())
    }
}
