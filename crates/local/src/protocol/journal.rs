//! What a keeper has started and how it ended, kept for after the keeper's death.
//!
//! The file has a prefix with the version, a header, and cells that are rewritten in place.
//! The file is not synced as it goes: the page cache outlives any process, and after a loss of
//! power the node has a new incarnation.
//!
//! The keeper and the supervisor share one lock on it, so whoever gets the lock knows that the
//! keeper is dead and that the supervisor has nothing more to do about it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use ganger_linux::{BootId, is_at};
use ganger_spec::JobId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{VERSION, messages::Status};
use crate::{cgroup::Cgroups, keeper_id::KeeperId, process::Process};

const MAGIC: [u8; 4] = *b"GNGJ";
const HEADER_AT: usize = 8;
const CELLS_AT: usize = 7 << 10;
/// Divides the page size, so that a kill cannot tear a write.
const CELL: usize = 1 << 10;
/// The most free text that an entry has room for.
pub const MAX_TEXT_BYTES: usize = 600;
/// The most main processes that an entry has room for.
pub const MAX_PROCESSES: usize = 16;

/// What the engine needs in order to find a dead keeper's processes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub marker: KeeperId,
    pub boot: BootId,
    pub keeper: Process,
    pub cgroups: Cgroups,
}

/// An attempt that was at least about to be executed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub status: Status,
    pub job: JobId,
    pub mains: Vec<Process>,
}

/// All that could be read from a journal.
#[derive(Debug, Default)]
pub struct Contents {
    /// Missing if the keeper never got as far as starting anything.
    pub header: Option<Header>,
    pub entries: Vec<Entry>,
}

/// Makes a journal for a keeper that is yet to be forked, and locks it.
pub fn create(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    file.try_lock()?;
    let mut blank = [MAGIC, VERSION.to_le_bytes()].concat();
    blank.resize(CELLS_AT + CELL, 0);
    file.write_all_at(&blank, 0)?;
    Ok(file)
}

/// Opens a journal in order to read it, and to try its lock. NFS grants an exclusive lock only on
/// a file that is open for writing.
pub fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

/// Atomically gives an open journal, which may have been deleted, a file at `path`. The file that
/// is returned holds its lock.
pub fn copy(journal: &File, path: &Path) -> io::Result<File> {
    let draft = path.with_extension(format!("draft-{}", std::process::id()));
    let write = || {
        let copy = create(&draft)?;
        copy.write_all_at(&bytes_of(journal)?, 0)?;
        fs::rename(&draft, path).map(|()| copy)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn bytes_of(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

pub fn read(file: &File) -> io::Result<Contents> {
    let bytes = bytes_of(file)?;
    let Some((prefix, cells)) = bytes.split_at_checked(CELLS_AT) else {
        return Ok(Contents::default());
    };
    let version = prefix.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk).copied();
    if let Some(other) = version.map(u32::from_le_bytes)
        && other != VERSION
    {
        return Err(io::Error::other(format!(
            "its format is version {other}, and this Ganger reads version {VERSION}; \
             use the release that wrote it, or a later one"
        )));
    }
    let entries = cells.chunks(CELL).filter_map(unseal).collect::<io::Result<_>>()?;
    Ok(Contents { header: unseal(&prefix[HEADER_AT..]).transpose()?, entries })
}

/// The place of one entry.
#[derive(Debug, Clone, Copy)]
pub struct Cell(usize);

/// A journal that is open for its keeper to write.
pub struct Journal {
    file: File,
    cells: usize,
    free: Vec<Cell>,
}

impl Journal {
    pub fn begin(file: File, header: &Header) -> io::Result<Self> {
        file.write_all_at(&seal(header, CELLS_AT - HEADER_AT)?, HEADER_AT as u64)?;
        Ok(Self { file, cells: 0, free: Vec::new() })
    }

    pub fn add(&mut self, entry: &Entry) -> io::Result<Cell> {
        let cell = self.free.pop().unwrap_or_else(|| {
            self.cells += 1;
            Cell(self.cells - 1)
        });
        self.rewrite(cell, entry).inspect_err(|_| self.free.push(cell))?;
        Ok(cell)
    }

    pub fn rewrite(&self, cell: Cell, entry: &Entry) -> io::Result<()> {
        self.file.write_all_at(&seal(entry, CELL)?, cell.offset())
    }

    pub fn erase(&mut self, cell: Cell) {
        // An entry that stays is reported once more, at worst.
        let _ = self.file.write_all_at(&[0; 8], cell.offset());
        self.free.push(cell);
    }

    /// Goes on in a file at `path`, if the present one is no longer there.
    pub fn restore(&mut self, path: &Path) -> io::Result<()> {
        if !is_at(&self.file, path) {
            self.file = copy(&self.file, path)?;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

impl Cell {
    fn offset(self) -> u64 {
        (CELLS_AT + self.0 * CELL) as u64
    }
}

/// A checksum, a length and the record, padded to `size` so that a rewrite needs no new block.
fn seal(record: &impl Serialize, size: usize) -> io::Result<Vec<u8>> {
    let mut sealed = vec![0; size];
    let body = postcard::to_slice(record, &mut sealed[8..]).map_err(io::Error::other)?;
    let prefix = [crc32fast::hash(body), body.len() as u32].map(u32::to_le_bytes);
    sealed[..8].copy_from_slice(prefix.as_flattened());
    Ok(sealed)
}

/// Returns `None` for a cell that is empty or torn. A cell that is whole and makes no sense is an
/// error.
fn unseal<T: DeserializeOwned>(sealed: &[u8]) -> Option<io::Result<T>> {
    let (crc, rest) = sealed.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let body = rest.get(..u32::from_le_bytes(*length) as usize)?;
    let is_whole = !body.is_empty() && crc32fast::hash(body) == u32::from_le_bytes(*crc);
    if !is_whole {
        return None;
    }
    Some(postcard::from_bytes(body).map_err(io::Error::other))
}
