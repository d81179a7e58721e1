//! What every store offers.

/// The version of a backend's own layout. The caller versions its records separately.
///
/// Formats 1 and 2 are laid out alike. Programs that write format 1 look at no other version, so a
/// store is raised to 2 by its first commit, and they then leave it alone.
pub const FORMAT: u32 = 2;

/// The oldest format that is still opened.
pub const OLDEST_FORMAT: u32 = 1;

/// The longest key.
pub const MAX_KEY_BYTES: usize = 64 << 10;

/// The largest value. Callers split anything larger over several keys.
pub const MAX_VALUE_BYTES: usize = 512 << 10;

/// The number of batches that a store has committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u64);

/// One write of a batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Op {
    Put { key: Vec<u8>, value: Vec<u8> },
    Delete { key: Vec<u8> },
}

/// Writes that are stored together or not at all. A batch may have any number of them.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    /// The batch is refused unless the store is still at this revision.
    pub fence: Revision,
    /// The writes, which are applied in order.
    pub ops: Vec<Op>,
    /// A rising number of the caller's, such as the last id given out. It is kept apart from the
    /// data, so that it outlives damage.
    pub watermark: u64,
}

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// The direction of a scan. Keys are compared by their bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

/// Why a store could not be read or written. No message quotes a value or a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// There is no space. Nothing of the batch was stored.
    #[error("the disk is full: {0}")]
    Full(String),
    /// What is stored is not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// A newer program has changed the backend's layout.
    #[error("the store has format {found}, and this ganger reads up to format {supported}")]
    Newer { found: u32, supported: u32 },
    #[error(
        "the store's records have schema {found}, and this ganger reads up to schema {supported}"
    )]
    /// A newer program has written the caller's records.
    NewerSchema { found: u32, supported: u32 },
    /// The batch's fence is stale, or the writer is no longer the leader.
    #[error("another writer has changed the store")]
    Fenced,
    #[error("a restore of this store has not finished; if it was cut off, run it again")]
    Restoring,
    /// Any other failure. After a commit, the batch may or may not have been stored.
    #[error("the store failed: {0}")]
    Unavailable(String),
}

/// A view of a store. It never shows a part of a batch.
pub trait Read {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// Up to `limit` entries with `from <= key < to`, starting from the end that `order` names.
    fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, StoreError>;

    /// The highest [`Batch::watermark`] so far. A wrapper must pass it on to be backed up.
    fn watermark(&self) -> Result<u64, StoreError> {
        Err(StoreError::Unavailable("this view of the store has no watermark".into()))
    }

    /// The version of the layout, which is older than this program's only until its first commit.
    fn format(&self) -> Result<u32, StoreError> {
        Ok(FORMAT)
    }
}

/// A reader of any backend, for a thread beside the writer's.
pub trait Snapshots {
    /// Runs `read` once, on the store as it is now, whatever is committed meanwhile.
    fn snapshot(&self, read: &mut dyn FnMut(&dyn Read)) -> Result<(), StoreError>;
}

impl dyn Snapshots + Send {
    /// [`Snapshots::snapshot`] with a result.
    pub fn read<T>(&self, read: impl FnOnce(&dyn Read) -> T) -> Result<T, StoreError> {
        let mut read = Some(read);
        let mut result = None;
        self.snapshot(&mut |snapshot| result = read.take().map(|read| read(snapshot)))?;
        Ok(result.expect("a snapshot is read once"))
    }
}

/// The one writer of a store.
///
/// A batch that [`commit`](Self::commit) has acknowledged survives a crash, and one that it has not
/// is either whole or absent. Every batch names the revision that it builds on, so a writer that
/// has been replaced cannot overwrite its successor's work.
pub trait Store: Read {
    fn revision(&self) -> Result<Revision, StoreError>;

    /// Returns once the batch is durable, with the new revision.
    fn commit(&mut self, batch: &Batch) -> Result<Revision, StoreError>;

    /// Fails with [`StoreError::Full`] while what space is left is kept for work under way.
    fn check_room(&mut self) -> Result<(), StoreError>;

    /// Stops cleanly, where that differs from being dropped.
    fn close_boxed(self: Box<Self>) {}
}
