//! Reading an archive that anybody may have made, within limits.

use std::{
    cell::Cell,
    io::{self, Read},
    path::{Path, PathBuf},
};

use tar::{Archive, EntryType};

use crate::{
    Limits,
    errors::{about, invalid},
    root::inside,
};

/// The most that may lie between the contents of two entries. Long names are read into memory.
const LONGEST_HEAD: u64 = 64 << 10;

/// All that is kept of an entry. Owners, times and special bits are not.
#[derive(Debug, PartialEq)]
pub enum Kind {
    File {
        size: u64,
        is_program: bool,
    },
    Folder,
    Link(PathBuf),
    /// A hard link, to an earlier file.
    Copy(PathBuf),
}

impl Kind {
    pub fn file(size: u64, mode: u32) -> Self {
        Self::File { size, is_program: mode & 0o100 != 0 }
    }

    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }
}

/// Fails once it has read more than is `left`, which its owner refills between entries.
struct LimitedReader<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or_else(|| invalid("the head of an entry is too long"))?);
        Ok(count)
    }
}

/// Visits each entry, with a path that stays inside. Archives may follow one another.
pub fn scan(
    tar: impl Read,
    limits: Limits,
    mut visit: impl FnMut(&Path, Kind, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let may_read = Cell::new(LONGEST_HEAD);
    let mut left = limits;
    let mut archive = Archive::new(LimitedReader { inner: tar, left: &may_read });
    archive.set_ignore_zeros(true);
    for entry in archive.entries()? {
        let mut entry = entry?;
        left.entries = left.entries.checked_sub(1).ok_or_else(|| invalid(limits.too_many()))?;
        let bytes = left.bytes.checked_sub(entry.size());
        left.bytes = bytes.ok_or_else(|| invalid(limits.too_large()))?;
        let path = inside(&entry.path()?)?;
        let target = || entry.link_name()?.ok_or_else(|| invalid("a link has no target"));
        let kind = match entry.header().entry_type() {
            EntryType::XGlobalHeader => None,
            EntryType::Directory if path.as_os_str().is_empty() => None,
            _ if path.as_os_str().is_empty() => return Err(invalid("an entry has no name")),
            EntryType::Directory => Some(Kind::Folder),
            EntryType::Regular => Some(Kind::file(entry.size(), entry.header().mode()?)),
            EntryType::Symlink => Some(Kind::Link(target()?.into())),
            EntryType::Link => Some(Kind::Copy(inside(&target()?)?)),
            _ => return Err(invalid(format!("{path:?} is no file, folder or link"))),
        };
        may_read.set(u64::MAX);
        let size = entry.size();
        let mut content = (&mut entry).take(size);
        if let Some(kind) = kind {
            visit(&path, kind, &mut content).map_err(about(&path))?;
        }
        io::copy(&mut content, &mut io::sink())?;
        if content.limit() > 0 {
            return Err(invalid(format!("the archive ends within {path:?}")));
        }
        may_read.set(LONGEST_HEAD);
    }
    Ok(())
}
