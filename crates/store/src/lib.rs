//! An ordered key-value store with atomic, fenced, durable batches, on SQLite or etcd. It knows
//! nothing of jobs.

mod backup;
mod etcd;
mod interface;
mod limits;
mod memory;
mod pointers;
mod sqlite;

pub use backup::{BackupError, backup, find_in_backup, restore};
pub use etcd::{
    ClientCertificate, Compaction, ConfigError, Election, Etcd, EtcdConfig, EtcdReader,
    EtcdSnapshot, Leadership, Login,
};
pub use interface::{
    Batch, Entry, MAX_KEY_BYTES, MAX_VALUE_BYTES, Op, Order, Read, Revision, Snapshots, Store,
    StoreError,
};
pub use memory::MemoryStore;
pub use sqlite::{Salvage, Sqlite, SqliteReader};
