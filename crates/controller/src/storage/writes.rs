//! The writes that gather for one commit.

use ganger_store::{MAX_VALUE_BYTES, Op, Read, StoreError};

use super::read;
use crate::{
    keys::Key,
    schema::{Stored, encode},
};

/// The writes of one commit.
///
/// All of `published` is stored atomically. A commit can still be of any size, because its bulk is
/// `staged`: records that nothing leads to until the published ones are stored.
#[derive(Debug, Default)]
pub struct Writes {
    /// Writes that may be spread over earlier batches.
    pub staged: Vec<Op>,
    /// Writes that go into the commit's last batch.
    pub published: Vec<Op>,
}

/// Splits a value of any size over numbered keys. The first short chunk is the last, so what an
/// earlier, longer value left behind does no harm.
fn chunks(key: Key, value: &impl Stored) -> Vec<Op> {
    let bytes = encode(value);
    let (full, rest) = bytes.split_at(bytes.len() - bytes.len() % MAX_VALUE_BYTES);
    let numbered = (0..).zip(full.chunks(MAX_VALUE_BYTES).chain([rest]));
    numbered
        .map(|(number, chunk)| Op::Put { key: key.clone().u32(number).0, value: chunk.to_vec() })
        .collect()
}

impl Writes {
    pub fn put(&mut self, key: Key, value: &impl Stored) {
        self.published.push(Op::Put { key: key.0, value: encode(value) });
    }

    /// Writes a key with no value, such as an index entry.
    pub fn mark(&mut self, key: Key) {
        self.published.push(Op::Put { key: key.0, value: Vec::new() });
    }

    pub fn delete(&mut self, key: Key) {
        self.published.push(Op::Delete { key: key.0 });
    }

    /// Writes a value, or deletes the key if there is none.
    pub fn set(&mut self, key: Key, value: Option<&impl Stored>) {
        match value {
            Some(value) => self.put(key, value),
            None => self.delete(key),
        }
    }

    /// Writes a record of any size, perhaps in an earlier batch.
    pub fn stage(&mut self, key: Key, value: &impl Stored) {
        self.staged.extend(chunks(key, value));
    }

    /// Writes a record of any size in the last batch.
    pub fn put_in_chunks(&mut self, key: Key, value: &impl Stored) {
        self.published.extend(chunks(key, value));
    }

    /// Deletes what is stored under a prefix, and what was about to be.
    pub fn delete_under(&mut self, store: &impl Read, prefix: Key) -> Result<(), StoreError> {
        self.published
            .retain(|op| !matches!(op, Op::Put { key, .. } if key.starts_with(&prefix.0)));
        let stored = read::collect(store, prefix, |key, _| Ok(Op::Delete { key: key.to_vec() }))?;
        self.published.extend(stored);
        Ok(())
    }
}
