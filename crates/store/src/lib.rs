//! An ordered key-value store with atomic, fenced, durable batches, on SQLite or etcd. It knows
//! nothing of jobs.
//!
//! The parts, from the bottom up:
//!
//! - `interface`: the [`Read`] and [`Store`] traits, and what they promise.
//! - `limits`: the sizes of keys and values, which every backend enforces.
//! - `pointers`: the same traits for references and boxes.
//! - `memory`: a backend in memory.
//! - `backup`: the backup file, which is the same for every backend.
//! - `sqlite`: the backend on disk, with its checks for damage and its salvage.
//! - `etcd`: the replicated backend, with the election of its one writer.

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
