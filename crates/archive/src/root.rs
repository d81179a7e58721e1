//! A folder whose contents are reached one name at a time, so that no link is ever followed, even
//! one that appears meanwhile.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, mkdirat, openat, statat, unlinkat},
    io::Errno,
};

use crate::{
    errors::{about, invalid},
    limits::LONGEST_PATH,
};

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// An open folder. Every path that is given to it is relative, and cannot lead out of it: neither
/// through `..` nor through a link, whoever changes the folder meanwhile.
pub struct Root(pub(crate) OwnedFd);

/// Something that a folder holds.
pub(crate) struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
}

/// The path without its `.`s, unless it could lead out of a folder.
pub fn inside(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().len() > LONGEST_PATH {
        let start: String = path.to_string_lossy().chars().take(60).collect();
        return Err(invalid(format!("the path {start:?}... has more than {LONGEST_PATH} bytes")));
    }
    let components = path.components().filter(|component| *component != Component::CurDir);
    if !components.clone().all(|component| matches!(component, Component::Normal(_))) {
        return Err(invalid(format!("the path {path:?} leads out of its folder")));
    }
    Ok(components.collect())
}

impl Root {
    /// Links in this path, which is the caller's own, are followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        rustix::fs::open(path, FOLDER, Mode::empty()).map(Self).map_err(about(path))
    }

    /// Opens a folder inside this one.
    pub fn folder(&self, path: &Path) -> io::Result<Self> {
        let mut folder = Self(self.0.try_clone()?);
        for name in &inside(path)? {
            folder = folder.child(name)?;
        }
        Ok(folder)
    }

    /// Like [`Self::folder`], but makes what is missing, in the place of any file or link that is
    /// in the way.
    pub(crate) fn make_folder(&self, path: &Path) -> io::Result<Self> {
        let mut folder = Self(self.0.try_clone()?);
        for name in &inside(path)? {
            folder = folder.make_child(name)?;
        }
        Ok(folder)
    }

    fn make_child(&self, name: &OsStr) -> rustix::io::Result<Self> {
        match self.child(name) {
            Err(Errno::NOENT) => {}
            Err(Errno::NOTDIR | Errno::LOOP) => unlinkat(&self.0, name, AtFlags::empty())?,
            found => return found,
        }
        mkdirat(&self.0, name, Mode::from_raw_mode(0o777))?;
        self.child(name)
    }

    fn child(&self, name: &OsStr) -> rustix::io::Result<Self> {
        openat(&self.0, name, FOLDER | OFlags::NOFOLLOW, Mode::empty()).map(Self)
    }

    fn parent_of<'a>(&self, path: &'a Path) -> io::Result<(Self, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((self.folder(parent)?, name))
    }

    pub(crate) fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (parent, name) = self.parent_of(path)?;
        Ok(statat(&parent.0, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub(crate) fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let (parent, name) = self.parent_of(path)?;
        Ok(OsStr::from_bytes(rustix::fs::readlinkat(&parent.0, name, [])?.as_bytes()).into())
    }

    /// Opens a plain file for reading, and refuses anything else.
    pub fn file(&self, path: &Path) -> io::Result<File> {
        let (parent, name) = self.parent_of(path)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(openat(&parent.0, name, flags, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(invalid("it is not a plain file")) }
    }

    /// Whether the path is a plain file that this process may not read.
    pub(crate) fn is_unreadable_file(&self, path: &Path) -> bool {
        self.stat(path)
            .is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::RegularFile)
            && self.file(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// What the folder at `path` holds.
    pub(crate) fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let folder = self.folder(path)?;
        let readable = openat(&folder.0, ".", OFlags::CLOEXEC, Mode::empty())?;
        let mut found = Vec::new();
        for entry in Dir::new(readable)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let is_folder = match entry.file_type() {
                FileType::Unknown => folder.child(name).is_ok(),
                kind => kind == FileType::Directory,
            };
            found.push(Entry { path: path.join(name), is_folder });
        }
        Ok(found)
    }
}
