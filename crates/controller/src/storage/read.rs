//! Typed reads of single records, of ranges, and of records that are split into chunks.

use std::ops::ControlFlow;

use ganger_spec::JobId;
use ganger_store::{Entry, MAX_VALUE_BYTES, Order, Read, StoreError};

use crate::{
    keys::{self, Key},
    schema::{Stored, damaged, decode},
};

type Result<T> = std::result::Result<T, StoreError>;

const FIRST_PAGE: usize = 16;
const MAX_PAGE: usize = 1024;

pub fn get<T: Stored>(store: &impl Read, key: Key) -> Result<Option<T>> {
    store.get(&key.0)?.map(|value| decode(&key.0, &value)).transpose()
}

/// Visits `from..to` a page at a time. Pages start small, as most visits stop early.
pub fn visit(
    store: &impl Read,
    (mut from, mut to): (Vec<u8>, Vec<u8>),
    order: Order,
    mut visitor: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut limit = FIRST_PAGE;
    loop {
        let mut page = store.scan(&from, &to, order, limit)?;
        for (key, value) in &page {
            if visitor(key, value)?.is_break() {
                return Ok(());
            }
        }
        if page.len() < limit {
            return Ok(());
        }
        let (last, _) = page.pop().expect("a full page");
        match order {
            Order::Ascending => from = [last, vec![0]].concat(),
            Order::Descending => to = last,
        }
        limit = (limit * 4).min(MAX_PAGE);
    }
}

/// The range of all keys that start with `prefix`.
pub fn under(prefix: Key) -> (Vec<u8>, Vec<u8>) {
    let end = prefix.end();
    (prefix.0, end)
}

/// Maps every record under `prefix`, in ascending order.
pub fn collect<T>(
    store: &impl Read,
    prefix: Key,
    mut read: impl FnMut(&[u8], &[u8]) -> Result<T>,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    visit(store, under(prefix), Order::Ascending, |key, value| {
        all.push(read(key, value)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(all)
}

/// The record under `prefix` that comes first in `order`.
pub fn first(store: &impl Read, prefix: Key, order: Order) -> Result<Option<Entry>> {
    Ok(store.scan(&prefix.0, &prefix.end(), order, 1)?.pop())
}

/// Reads a record that is split over numbered keys. The first short chunk is the last.
pub fn chunked<T: Stored>(store: &impl Read, key: Key) -> Result<T> {
    let mut bytes = Vec::new();
    for number in 0.. {
        let key = key.clone().u32(number).0;
        let chunk = store.get(&key)?.ok_or_else(|| damaged(&key, "is missing"))?;
        bytes.extend(&chunk);
        if chunk.len() < MAX_VALUE_BYTES {
            break;
        }
    }
    decode(&key.0, &bytes)
}

/// The jobs in an index, in the order of its keys.
pub fn indexed_jobs(store: &impl Read, index: Key) -> Result<Vec<JobId>> {
    collect(store, index, |key, _| Ok(keys::indexed_job(key)))
}
