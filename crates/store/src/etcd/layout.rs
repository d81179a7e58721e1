//! The keys under a store's prefix, and the record at its head.
//!
//! No prefix can hold an `@`, so stores stay apart even if one's prefix starts with another's.

use serde::{Deserialize, Serialize};

use super::{error::EtcdError, wire::KeyRange};
use crate::{
    StoreError,
    interface::{FORMAT, OLDEST_FORMAT},
};

/// The keys of one store in etcd.
#[derive(Debug)]
pub struct Layout {
    /// The leader's identity, for as long as its lease lasts.
    pub leader: Vec<u8>,
    /// The key of the store's [`Head`].
    pub head: Vec<u8>,
    /// A key that exists while a log is complete, and the data may hold just a part of it.
    pub published: Vec<u8>,
    /// The range of `published` and the log's chunks.
    pub log: KeyRange,
    data: Vec<u8>,
    /// The first key after all of the store's.
    pub end: Vec<u8>,
}

impl Layout {
    pub fn under(prefix: &str) -> Self {
        let key = |name: &str| format!("{prefix}/@{name}").into_bytes();
        Self {
            leader: key("leader"),
            head: key("head"),
            published: key("log"),
            log: (key("log"), key("log0")),
            data: key("data/"),
            end: format!("{prefix}/A").into_bytes(),
        }
    }

    /// The layout of the store that would have this key, if any would.
    pub fn holding(key: &[u8]) -> Option<Self> {
        let at = key.iter().position(|byte| *byte == b'@')?;
        Some(Self::under(str::from_utf8(&key[..at]).ok()?.strip_suffix('/')?))
    }

    /// The range that holds `head`, `leader` and `published`.
    pub fn metadata(&self) -> KeyRange {
        (self.head.clone(), [self.published.as_slice(), &[0]].concat())
    }

    pub fn chunk(&self, number: usize) -> Vec<u8> {
        [&self.log.0, format!("/{number:08}").as_bytes()].concat()
    }

    pub fn data(&self, key: &[u8]) -> Vec<u8> {
        [&self.data, key].concat()
    }

    /// Undoes [`Self::data`].
    pub fn strip(&self, key: &[u8]) -> Vec<u8> {
        key.strip_prefix(self.data.as_slice()).unwrap_or(key).to_vec()
    }
}

/// How far the store has come. Every transaction writes it anew.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    /// The store's format, which a published log of the oldest format does not state.
    #[serde(default = "oldest_format")]
    pub format: u32,
    pub revision: u64,
    pub watermark: u64,
}

fn oldest_format() -> u32 {
    OLDEST_FORMAT
}

impl Default for Head {
    fn default() -> Self {
        Self { format: FORMAT, revision: 0, watermark: 0 }
    }
}

/// What the head has in every format.
#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize)]
struct Stamped {
    #[serde(flatten)]
    head: Head,
    stamp: u128,
}

impl Head {
    pub fn in_current_format(self) -> Self {
        Self { format: FORMAT, ..self }
    }

    pub fn next(self, watermark: u64) -> Self {
        let watermark = self.watermark.max(watermark);
        Self { format: FORMAT, revision: self.revision + 1, watermark }
    }

    /// Encodes the head with a random number, so that a writer can tell its own write from any
    /// other.
    pub fn stamp(self) -> Vec<u8> {
        let stamped = Stamped { head: self, stamp: fastrand::u128(..) };
        serde_json::to_vec(&stamped).expect("a head is plain data")
    }

    /// Whether `value` is the head of a store, in any format.
    pub fn is_one(value: &[u8]) -> bool {
        serde_json::from_slice::<Version>(value).is_ok()
    }

    /// A store that has no head yet is empty.
    pub fn decode(layout: &Layout, stored: Option<&[u8]>) -> Result<Self, EtcdError> {
        let Some(stored) = stored else { return Ok(Self::default()) };
        let damaged = |_| EtcdError::damaged(&layout.head);
        match serde_json::from_slice(stored).map_err(damaged)? {
            Version { format: OLDEST_FORMAT..=FORMAT } => {
                serde_json::from_slice(stored).map_err(damaged)
            }
            Version { format: found } if found > FORMAT => {
                Err(StoreError::Newer { found, supported: FORMAT }.into())
            }
            Version { .. } => Err(EtcdError::damaged(&layout.head)),
        }
    }
}
