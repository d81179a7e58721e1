//! Copies a store to a file and back. The file is the same for every backend.

mod error;
mod file;

use std::io::{self, Seek, SeekFrom};

pub use self::error::BackupError;
use self::file::{Decoder, Encoder};
use crate::{Batch, Entry, MAX_KEY_BYTES, Op, Order, Read, Store, StoreError};

/// A key that is in a store from the first batch of a restore until the last.
const RESTORING: &[u8] = b"\xffrestoring";

const PAGE: usize = 512;
const BATCH_OPS: usize = 2000;
const BATCH_BYTES: usize = 1 << 20;

pub fn check_not_restoring(store: &dyn Read) -> Result<(), StoreError> {
    match store.get(RESTORING)? {
        Some(_) => Err(StoreError::Restoring),
        None => Ok(()),
    }
}

/// Writes out all of `snapshot`, which must not change meanwhile. Returns the number of records.
pub fn backup(snapshot: &dyn Read, out: impl io::Write) -> Result<u64, BackupError> {
    check_not_restoring(snapshot)?;
    let mut encoder = Encoder::start(out, snapshot.format()?, snapshot.watermark()?)?;
    let mut from = Vec::new();
    loop {
        let page = page_from(snapshot, &from, PAGE)?;
        for (key, value) in &page {
            encoder.record(key, value)?;
        }
        match page.last() {
            Some((last, _)) => from = [last.as_slice(), &[0]].concat(),
            None => return Ok(encoder.finish()?),
        }
    }
}

/// The value of one key in a backup. It reads no further than where that key would be.
pub fn find_in_backup(input: impl io::Read, wanted: &[u8]) -> Result<Option<Vec<u8>>, BackupError> {
    let mut decoder = Decoder::start(input)?;
    while let Some((key, value)) = decoder.record()? {
        if key.as_slice() >= wanted {
            return Ok((key == wanted).then_some(value));
        }
    }
    Ok(None)
}

/// Fills a store that is empty, or whose last restore was cut off. Nothing is written unless the
/// whole file is sound. Returns the number of records.
pub fn restore(mut input: impl io::Read + Seek, store: &mut dyn Store) -> Result<u64, BackupError> {
    let start = input.stream_position()?;
    let mut verifier = Decoder::start(&mut input)?;
    while verifier.record()?.is_some() {}
    input.seek(SeekFrom::Start(start))?;

    let mut decoder = Decoder::start(input)?;
    let mut batch = Batch { fence: store.revision()?, ops: Vec::new(), watermark: 0 };
    if store.get(RESTORING)?.is_some() {
        clear(store, &mut batch)?;
    } else if page_from(store, b"", 1)?.is_empty() {
        batch.ops.push(Op::Put { key: RESTORING.to_vec(), value: Vec::new() });
        flush(store, &mut batch)?;
    } else {
        return Err(BackupError::NotEmpty);
    }

    let mut bytes = 0;
    while let Some((key, value)) = decoder.record()? {
        bytes += key.len() + value.len();
        batch.ops.push(Op::Put { key, value });
        if batch.ops.len() == BATCH_OPS || bytes >= BATCH_BYTES {
            flush(store, &mut batch)?;
            bytes = 0;
        }
    }
    batch.ops.push(Op::Delete { key: RESTORING.to_vec() });
    batch.watermark = decoder.watermark;
    flush(store, &mut batch)?;
    Ok(decoder.records)
}

/// Deletes what an earlier restore wrote, which may have come from another file.
fn clear(store: &mut dyn Store, batch: &mut Batch) -> Result<(), StoreError> {
    loop {
        let keys = page_from(store, b"", PAGE)?.into_iter().map(|(key, _)| key);
        batch.ops.extend(keys.filter(|key| key != RESTORING).map(|key| Op::Delete { key }));
        if batch.ops.is_empty() {
            return Ok(());
        }
        flush(store, batch)?;
    }
}

fn flush(store: &mut dyn Store, batch: &mut Batch) -> Result<(), StoreError> {
    batch.fence = store.commit(batch)?;
    batch.ops.clear();
    Ok(())
}

fn page_from(store: &dyn Read, from: &[u8], limit: usize) -> Result<Vec<Entry>, StoreError> {
    // The bound that is past every key is long, so it is kept for the keys that need it.
    if from < [0xff].as_slice() {
        let page = store.scan(from, &[0xff], Order::Ascending, limit)?;
        if !page.is_empty() {
            return Ok(page);
        }
    }
    store.scan(from, &vec![0xff; MAX_KEY_BYTES + 1], Order::Ascending, limit)
}
