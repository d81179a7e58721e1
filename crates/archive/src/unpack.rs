//! Putting an archive's entries into a folder, and nowhere else.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::Path,
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, openat, renameat, symlinkat, unlinkat},
    io::Errno,
};

use crate::{
    Limits, Root,
    read::{Kind, scan},
};

/// More than a tick of the clock that stamps files, so that even an immediate write shows.
const BACKDATED_BY: Duration = Duration::from_millis(20);

/// The inode, mode, size and two times of each unpacked entry, by its path. Any change to the entry
/// alters one of them.
pub type Stamps = BTreeMap<Vec<u8>, [u64; 5]>;

/// Unpacks an archive, replacing files that are in the way. Returns how many files and links there
/// were.
pub fn unpack(tar: impl Read, root: &Root) -> io::Result<u64> {
    let mut count = 0;
    scan(tar, Limits::NONE, |path, kind, content| {
        count += u64::from(kind != Kind::Folder);
        put(root, path, &kind, content).map(drop)
    })?;
    Ok(count)
}

/// Makes one entry, and returns it if it is a file.
fn put(root: &Root, path: &Path, kind: &Kind, content: &mut dyn Read) -> io::Result<Option<File>> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let vacate = || -> io::Result<Root> {
        let parent = root.make_folder(parent)?;
        match unlinkat(&parent.0, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(parent),
            Err(error) => Err(error.into()),
        }
    };
    let write = |content: &mut dyn Read, is_program: bool| {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if is_program { 0o777 } else { 0o666 });
        let mut file = File::from(openat(&vacate()?.0, name, flags, mode)?);
        io::copy(content, &mut file).map(|_| Some(file))
    };
    match kind {
        Kind::Folder => root.make_folder(path).map(|_| None),
        Kind::Link(target) => Ok(symlinkat(target, &vacate()?.0, name).map(|()| None)?),
        Kind::File { is_program, .. } => write(content, *is_program),
        // A copy is made, since a real link could be to a file that also has a name outside.
        Kind::Copy(original) => {
            let mut original = root.file(original)?;
            let is_program = original.metadata()?.permissions().mode() & 0o100 != 0;
            write(&mut original, is_program)
        }
    }
}

fn stamp(root: &Root, path: &Path) -> io::Result<[u64; 5]> {
    let found = root.stat(path)?;
    let nanos = |seconds: i64, nanos| (seconds as u64).wrapping_mul(1_000_000_000) ^ nanos;
    let [size, modified, changed] = match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => [0; 3],
        _ => [
            found.st_size as u64,
            nanos(found.st_mtime, found.st_mtime_nsec),
            nanos(found.st_ctime, found.st_ctime_nsec),
        ],
    };
    Ok([found.st_ino, found.st_mode.into(), size, modified, changed])
}

/// Whether every entry is still as it was unpacked.
pub fn is_intact(root: &Root, stamps: &Stamps) -> bool {
    stamps
        .iter()
        .all(|(path, known)| stamp(root, OsStr::from_bytes(path).as_ref()).ok() == Some(*known))
}

/// Writes each entry that is not as `known` has it, and leaves all else in the folder alone.
pub fn restore(tar: impl Read, root: &Root, known: &Stamps, mask: u32) -> io::Result<Stamps> {
    let mut stamps = Stamps::new();
    let time = SystemTime::now() - BACKDATED_BY;
    scan(tar, Limits::STORED, |path, kind, content| {
        let key = path.as_os_str().as_bytes();
        if known.get(key).is_none_or(|known| stamp(root, path).ok() != Some(*known)) {
            let file = match put(root, path, &kind, content) {
                Err(error) if error.kind() == io::ErrorKind::IsADirectory => {
                    move_aside(root, path).and_then(|()| put(root, path, &kind, content))
                }
                made => made,
            };
            let is_plain = matches!(kind, Kind::File { is_program: false, .. });
            let mode = Permissions::from_mode(mask & if is_plain { 0o666 } else { 0o777 });
            if let Some(file) = file? {
                file.set_permissions(mode).and(file.set_modified(time))?;
            } else if kind == Kind::Folder {
                let folder = root.folder(path)?;
                fs::set_permissions(format!("/proc/self/fd/{}", folder.0.as_raw_fd()), mode)?;
            }
        }
        stamps.insert(key.into(), stamp(root, path)?);
        Ok(())
    })?;
    Ok(stamps)
}

/// Renames a folder that a task has made in the place of a file.
fn move_aside(root: &Root, path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let parent = root.folder(parent)?;
    let aside = format!(".displaced-{}", root.stat(path)?.st_ino);
    Ok(renameat(&parent.0, name, &parent.0, aside)?)
}
