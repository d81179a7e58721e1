//! Writing an archive that depends only on names, contents and which files are executable.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use rustix::fs::FileType;
use tar::{Builder, EntryType, Header};

use crate::{
    Limits, Root,
    errors::{about, invalid},
    read::Kind,
    root::inside,
};

/// Files, folders and links under a root, in the order in which they are packed.
pub struct Contents<'a> {
    root: &'a Root,
    entries: Vec<(PathBuf, Kind)>,
}

impl<'a> Contents<'a> {
    /// Looks at each path. It leaves out devices, pipes and sockets, and what has vanished.
    pub fn of(root: &'a Root, mut paths: Vec<PathBuf>, limits: Limits) -> io::Result<Self> {
        paths.sort();
        paths.dedup();
        let mut contents = Self { root, entries: Vec::new() };
        for path in paths {
            inside(&path)?;
            let found = match root.stat(&path) {
                Err(error) if is_missing(&error) => continue,
                found => found.map_err(about(&path))?,
            };
            let kind = match FileType::from_raw_mode(found.st_mode) {
                FileType::Directory => Kind::Folder,
                FileType::Symlink => Kind::Link(root.read_link(&path).map_err(about(&path))?),
                FileType::RegularFile => Kind::file(found.st_size as u64, found.st_mode),
                _ => continue,
            };
            contents.entries.push((path, kind));
        }
        limits.check(contents.sizes())?;
        Ok(contents)
    }

    pub fn sizes(&self) -> impl Iterator<Item = (&Path, u64)> + Clone {
        self.entries.iter().map(|(path, kind)| (path.as_path(), kind.size()))
    }

    pub fn file_count(&self) -> u64 {
        self.entries.iter().filter(|(_, kind)| *kind != Kind::Folder).count() as u64
    }

    pub fn write<W: Write>(&self, out: W) -> io::Result<W> {
        let mut builder = Builder::new(out);
        for (path, kind) in &self.entries {
            let written = match kind {
                Kind::File { .. } => {
                    self.root.file(path).and_then(|file| append(&mut builder, path, kind, file))
                }
                _ => append(&mut builder, path, kind, io::empty()),
            };
            written.map_err(about(path))?;
        }
        builder.into_inner()
    }
}

/// Whether a path does not exist, or has a file or a link where one of its folders should be.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Adds one entry, with no owner and no time.
pub fn append(
    builder: &mut Builder<impl Write>,
    path: &Path,
    kind: &Kind,
    content: impl Read,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_size(kind.size());
    header.set_mode(if matches!(kind, Kind::File { is_program: false, .. }) {
        0o644
    } else {
        0o755
    });
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_entry_type(match kind {
        Kind::File { .. } => EntryType::Regular,
        Kind::Folder => EntryType::Directory,
        Kind::Link(_) => EntryType::Symlink,
        Kind::Copy(_) => EntryType::Link,
    });
    if let Kind::Link(target) | Kind::Copy(target) = kind {
        return builder.append_link(&mut header, path, target);
    }
    let mut content = content.take(kind.size());
    builder.append_data(&mut header, path, &mut content)?;
    if content.limit() == 0 { Ok(()) } else { Err(invalid("it shrank while it was read")) }
}
