//! A side file that remembers how far the store had come, and how it was left.
//!
//! The mark is written after each commit and not synced, so it may lag but is never ahead: a store
//! that is behind its mark has lost commits.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};

use super::{
    files::{DATABASE, Files, MARK, if_present},
    record::{self, Head},
};

/// The content of the mark file.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub head: Head,
    pub condition: Condition,
}

/// How a store was left, which decides how thoroughly it is checked when it is opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// The store is open. At the next open, this means that there was a crash.
    InUse,
    /// The store was closed cleanly, with the database as the stamp says.
    Closed(Stamp),
    /// A read has met damage.
    Damaged,
}

/// The database file's size and time of last change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    size: u64,
    modified_nanos: i64,
}

impl Stamp {
    pub fn of(files: &Files) -> io::Result<Self> {
        let metadata = fs::metadata(files.path(DATABASE))?;
        let modified_nanos =
            metadata.mtime().wrapping_mul(1_000_000_000).wrapping_add(metadata.mtime_nsec());
        Ok(Self { size: metadata.len(), modified_nanos })
    }

    /// Takes the stamp of a database that is closed, after backdating it a little. File times are
    /// coarse, and a write within the same tick would otherwise go unnoticed.
    pub fn seal(files: &Files) -> io::Result<Self> {
        let path = files.path(DATABASE);
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec { tv_sec: fs::metadata(&path)?.mtime() - 1, tv_nsec: 0 },
        };
        rustix::fs::utimensat(CWD, &path, &times, AtFlags::empty())?;
        Self::of(files)
    }
}

impl Mark {
    /// Reads the mark, unless it is missing or unreadable.
    pub fn read(files: &Files) -> io::Result<Option<Self>> {
        Ok(if_present(fs::read(files.path(MARK)))?.and_then(|bytes| Self::decode(&bytes)))
    }

    fn encode(self) -> Vec<u8> {
        let (tag, stamp) = match self.condition {
            Condition::InUse => (b'U', Stamp::default()),
            Condition::Closed(stamp) => (b'C', stamp),
            Condition::Damaged => (b'D', Stamp::default()),
        };
        let mut fields = vec![tag];
        fields.extend(stamp.size.to_be_bytes());
        fields.extend(stamp.modified_nanos.to_be_bytes());
        fields.extend(self.head.encode());
        let mut sealed = Vec::new();
        record::seal(MARK.as_bytes(), &fields, &mut sealed);
        sealed
    }

    fn decode(sealed: &[u8]) -> Option<Self> {
        let (tag, rest) = record::unseal(MARK.as_bytes(), sealed)?.split_first()?;
        let (size, rest) = rest.split_first_chunk()?;
        let (modified, head) = rest.split_first_chunk()?;
        let condition = match tag {
            b'U' => Condition::InUse,
            b'C' => Condition::Closed(Stamp {
                size: u64::from_be_bytes(*size),
                modified_nanos: i64::from_be_bytes(*modified),
            }),
            _ => Condition::Damaged,
        };
        Some(Self { head: Head::decode(head)?, condition })
    }
}

/// The mark file of a store that is open.
#[derive(Debug)]
pub struct MarkFile(File);

impl MarkFile {
    /// Syncs the first mark, so that later ones only overwrite a block and need no free space.
    pub fn start(files: &Files, mark: Mark) -> io::Result<Self> {
        let file = files.open_or_create(MARK)?;
        let bytes = mark.encode();
        file.write_all_at(&bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_all()?;
        Ok(Self(file))
    }

    pub fn write(&self, mark: Mark) -> io::Result<()> {
        self.0.write_all_at(&mark.encode(), 0)
    }
}
