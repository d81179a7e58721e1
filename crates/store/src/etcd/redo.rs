//! Cuts a batch into pieces that etcd takes, and gives them the form that they have in the log.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    layout::{Head, Layout},
    wire::Request,
};
use crate::Op;

/// etcd takes 128, and the head and the log need one each.
const MAX_OPS: usize = 126;
/// etcd takes 1.5 MiB. Half of that holds the largest record, and is quick to replicate.
const MAX_BYTES: usize = 768 << 10;

/// The value of the key that publishes a log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Published {
    pub chunks: usize,
    /// The head that the store has once the log is applied.
    pub head: Head,
}

/// The part of a batch that fits one transaction: keys with their new values, or with none if they
/// are deleted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Piece(Vec<(Vec<u8>, Option<Vec<u8>>)>);

impl Piece {
    /// Cuts a batch into at least one piece. No key is in two of them, so they can be applied again
    /// and again.
    pub fn all_of(ops: &[Op], layout: &Layout) -> Vec<Self> {
        let mut last_write = BTreeMap::new();
        for op in ops {
            match op {
                Op::Put { key, value } => last_write.insert(key, Some(value)),
                Op::Delete { key } => last_write.insert(key, None),
            };
        }
        let prefix = layout.data(b"").len();
        let writes = last_write.into_iter().map(|(key, value)| (key.clone(), value.cloned()));
        let groups =
            pack(writes, |(key, value)| prefix + key.len() + value.as_ref().map_or(0, Vec::len));
        groups.into_iter().map(Self).collect()
    }

    pub fn into_requests(self, layout: &Layout) -> Vec<Request> {
        let requests = self.0.into_iter().map(|(key, value)| match value {
            Some(value) => Request::put(layout.data(&key), value),
            None => Request::delete(layout.data(&key)),
        });
        requests.collect()
    }

    pub fn decode(chunk: &[u8]) -> Option<Self> {
        postcard::from_bytes(chunk).ok()
    }
}

/// The transactions that write and publish a log, with a chunk for each piece.
pub fn staging(pieces: &[Piece], head: Head, layout: &Layout) -> Vec<Vec<Request>> {
    let chunks = pieces.iter().enumerate().map(|(number, piece)| {
        (layout.chunk(number), postcard::to_stdvec(piece).expect("a piece is plain data"))
    });
    let published = Published { chunks: pieces.len(), head };
    let published = serde_json::to_vec(&published).expect("a head is plain data");
    let puts = chunks.chain([(layout.published.clone(), published)]);
    let groups = pack(puts, |(key, value)| key.len() + value.len()).into_iter();
    groups
        .map(|puts| puts.into_iter().map(|(key, value)| Request::put(key, value)).collect())
        .collect()
}

fn pack<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let mut groups = Vec::new();
    let mut group = Vec::new();
    let mut bytes = 0;
    for item in items {
        if group.len() == MAX_OPS || (!group.is_empty() && bytes + size(&item) > MAX_BYTES) {
            groups.push(std::mem::take(&mut group));
            bytes = 0;
        }
        bytes += size(&item);
        group.push(item);
    }
    groups.push(group);
    groups
}
