//! The names of the store's files, and the few things done to them as files.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

pub const DATABASE: &str = "store.db";
pub const LOG: &str = "store.db-wal";
pub const LOG_INDEX: &str = "store.db-shm";
pub const MARK: &str = "store.mark";
pub const BALLAST: &str = "store.ballast";
/// A database being built. It gets its real name only once it is whole.
pub const DRAFT: &str = "store.draft";

/// The folder that holds a store's files.
#[derive(Debug, Clone)]
pub struct Files {
    pub folder: PathBuf,
}

impl Files {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn create_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }

    /// Opens a file for writing and keeps its content. A new one is private to its owner.
    pub fn open_or_create(&self, name: &str) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).mode(0o600).open(self.path(name))
    }

    /// A file's size, which is 0 if it is missing.
    pub fn size(&self, name: &str) -> io::Result<u64> {
        Ok(if_present(fs::metadata(self.path(name)))?.map_or(0, |metadata| metadata.len()))
    }

    /// Makes the draft the database.
    pub fn publish_draft(&self) -> io::Result<()> {
        fs::rename(self.path(DRAFT), self.path(DATABASE))?;
        self.open_or_create(LOG)?;
        self.sync_folder()
    }

    pub fn sync_folder(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
