//! The stores, tested through their public interface.

mod backup;
mod contract;
mod damage;
mod etcd;
mod full_disk;
mod sqlite;

use ganger_store::{Batch, Entry, Op, Order, Read, Revision, Store, StoreError};

fn put(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Op {
    Op::Put { key: key.as_ref().to_vec(), value: value.as_ref().to_vec() }
}

fn delete(key: impl AsRef<[u8]>) -> Op {
    Op::Delete { key: key.as_ref().to_vec() }
}

/// Commits with a watermark of ten times the new revision.
fn commit(
    store: &mut impl Store,
    ops: impl IntoIterator<Item = Op>,
) -> Result<Revision, StoreError> {
    let fence = store.revision()?;
    store.commit(&Batch { fence, ops: ops.into_iter().collect(), watermark: (fence.0 + 1) * 10 })
}

fn everything(store: &impl Read) -> Vec<Entry> {
    store.scan(b"", &[0xff; 8], Order::Ascending, usize::MAX).unwrap()
}
