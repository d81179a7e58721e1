//! An ordered key-value store with atomic, fenced, durable batches. It knows nothing of jobs, and
//! asks no more of its backend than etcd offers.

mod interface;
mod limits;
mod memory;
mod sqlite;

pub use interface::{Batch, Entry, MAX_VALUE_BYTES, Op, Order, Read, Revision, Store, StoreError};
pub use memory::MemoryStore;
pub use sqlite::{Salvage, Sqlite, SqliteReader};
