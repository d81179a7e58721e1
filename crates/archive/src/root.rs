//! A folder whose contents are reached one step at a time, so that no link is ever followed, even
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

use crate::{about, invalid, limits::LONGEST_PATH};

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

pub struct Root(pub(crate) OwnedFd);

/// The path without its `.`s, unless it could lead out of a folder.
pub fn inside(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().len() > LONGEST_PATH {
        let start: String = path.to_string_lossy().chars().take(60).collect();
        return Err(invalid(format!("the path {start:?}... has more than {LONGEST_PATH} bytes")));
    }
    let steps = path.components().filter(|step| *step != Component::CurDir);
    match steps.clone().all(|step| matches!(step, Component::Normal(_))) {
        true => Ok(steps.collect()),
        false => Err(invalid(format!("the path {path:?} leads out of its folder"))),
    }
}

impl Root {
    /// Links in this path, which is the caller's own, are followed.
    pub fn open(path: &Path) -> io::Result<Self> {
        rustix::fs::open(path, FOLDER, Mode::empty()).map(Self).map_err(about(path))
    }

    pub fn folder(&self, path: &Path) -> io::Result<Self> {
        inside(path)?.iter().try_fold(Self(self.0.try_clone()?), |at, name| Ok(at.step(name)?))
    }

    /// Makes what is missing, in the place of any file or link that is in the way.
    pub(crate) fn make_folder(&self, path: &Path) -> io::Result<Self> {
        inside(path)?.iter().try_fold(Self(self.0.try_clone()?), |at, name| {
            match at.step(name) {
                Err(Errno::NOENT) => {}
                Err(Errno::NOTDIR | Errno::LOOP) => unlinkat(&at.0, name, AtFlags::empty())?,
                found => return Ok(found?),
            }
            mkdirat(&at.0, name, Mode::from_raw_mode(0o777))?;
            Ok(at.step(name)?)
        })
    }

    fn step(&self, name: &OsStr) -> rustix::io::Result<Self> {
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

    /// Only a plain file.
    pub fn file(&self, path: &Path) -> io::Result<File> {
        let (parent, name) = self.parent_of(path)?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(openat(&parent.0, name, flags, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(invalid("it is not a plain file")) }
    }

    /// Whether it is a plain file that we may not read.
    pub(crate) fn is_closed_file(&self, path: &Path) -> bool {
        self.stat(path).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::RegularFile)
            && self.file(path).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// The paths of what the folder holds, and whether each is a folder.
    pub(crate) fn list(&self, path: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
        let folder = self.folder(path)?;
        let readable = openat(&folder.0, ".", OFlags::CLOEXEC, Mode::empty())?;
        let mut found = Vec::new();
        for entry in Dir::new(readable)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let is_folder = match entry.file_type() {
                FileType::Unknown => folder.step(name).is_ok(),
                kind => kind == FileType::Directory,
            };
            found.extend((name != "." && name != "..").then(|| (path.join(name), is_folder)));
        }
        Ok(found)
    }
}
