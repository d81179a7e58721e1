//! Puts and deletes, which keep large values out of the tree of keys.
//!
//! SQLite reads all of an overflowing row to compare its key, so one large value there would slow
//! every search that passes it. Such a record goes to `large`, and `records` holds its row id.

use rusqlite::{CachedStatement, Connection, Result};

use super::record;

/// The most that a key and its value may have together to be kept in `records`, where a row
/// overflows at about 1,000 bytes.
const MAX_SMALL_BYTES: usize = 800;

/// The prepared statements for the writes of one transaction.
pub struct Writer<'a> {
    connection: &'a Connection,
    // These two leave a large record alone, so a small one needs no look-up beforehand.
    put_small: CachedStatement<'a>,
    delete_small: CachedStatement<'a>,
    sealed: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(connection: &'a Connection) -> Result<Self> {
        let put_small = connection.prepare_cached(
            "INSERT INTO records VALUES (?1, ?2)
             ON CONFLICT DO UPDATE SET value = ?2 WHERE typeof(value) = 'blob'",
        )?;
        let delete_small = connection
            .prepare_cached("DELETE FROM records WHERE key = ?1 AND typeof(value) = 'blob'")?;
        Ok(Self { connection, put_small, delete_small, sealed: Vec::new() })
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let connection = self.connection;
        let row = (key, record::seal(key, value, &mut self.sealed));
        if key.len() + value.len() > MAX_SMALL_BYTES {
            delete_any(connection, key)?;
            let id = connection
                .prepare_cached("INSERT INTO large (key, value) VALUES (?1, ?2)")?
                .insert(row)?;
            connection.prepare_cached("INSERT INTO records VALUES (?1, ?2)")?.execute((key, id))?;
        } else if self.put_small.execute(row)? == 0 {
            delete_any(connection, key)?;
            self.put_small.execute(row)?;
        }
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        if self.delete_small.execute([key])? == 0 {
            delete_any(self.connection, key)?;
        }
        Ok(())
    }
}

fn delete_any(connection: &Connection, key: &[u8]) -> Result<()> {
    for sql in [
        // Matching the key too keeps a damaged row id from deleting another record.
        "DELETE FROM large WHERE id = (SELECT value FROM records WHERE key = ?1) AND key = ?1",
        "DELETE FROM records WHERE key = ?1",
    ] {
        connection.prepare_cached(sql)?.execute([key])?;
    }
    Ok(())
}
