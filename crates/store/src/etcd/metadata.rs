//! The keys that govern a store, read at one revision.
//!
//! Like every read, this is a plain range: an etcd that is over its quota may refuse even a
//! transaction that only reads.

use super::{
    client::{Call, Client},
    error::EtcdError,
    layout::Head,
    wire::{Int, KeyValue, Range, RangeReply},
};
use crate::Order;

/// The head, the leader and the published log of a store, all as of one revision.
pub struct Metadata {
    /// etcd's revision.
    pub at: Int,
    pub head: Head,
    /// The head's bytes as etcd has them.
    pub stamped: Option<Vec<u8>>,
    /// The revision at which the leader key was created.
    pub term: Option<Int>,
    pub published: Option<KeyValue>,
}

impl Metadata {
    pub fn read(client: &Client) -> Result<Self, EtcdError> {
        let layout = &client.layout;
        let range = Range::page(layout.metadata(), Order::Ascending, 0);
        let RangeReply { header, mut kvs, .. } = client.range(&range, &mut Call::default())?;
        let mut take = |key: &[u8]| kvs.extract_if(.., |entry| entry.key.0 == key).next();
        let stamped = take(&layout.head).map(|entry| entry.value.0);
        Ok(Self {
            at: header.revision,
            head: Head::decode(layout, stamped.as_deref())?,
            stamped,
            term: take(&layout.leader).map(|entry| entry.create_revision),
            published: take(&layout.published),
        })
    }
}
