//! The files that attempts leave: one archive for each, and one of them all for a client.

use std::{
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use ganger_spec::Patterns;
use tar::Builder;

use crate::{
    Limits, Root, about,
    read::{Kind, scan},
    write::{Contents, append, is_missing},
};

/// Packs the files and links that match. A link is kept as a link. Returns their paths.
/// `closed` is told of each folder that may not be searched.
pub fn collect(
    root: &Root,
    patterns: &Patterns,
    out: impl Write,
    mut closed: impl FnMut(&Path),
) -> io::Result<Vec<PathBuf>> {
    let (mut folders, mut paths) = (vec![PathBuf::new()], Vec::new());
    while let Some(folder) = folders.pop() {
        let found = match root.list(&folder) {
            Err(error) if is_missing(&error) => continue,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                closed(&folder);
                continue;
            }
            found => found.map_err(about(&folder))?,
        };
        for (path, is_folder) in found {
            match is_folder {
                true if patterns.may_match_within(&path) => folders.push(path),
                false if patterns.matches(&path) => paths.push(path),
                _ => {}
            }
        }
        if paths.len() as u64 > 2 * Limits::STORED.entries {
            break;
        }
    }
    Contents::of(root, paths.clone(), Limits::STORED)?.write(out)?.flush().map(|()| paths)
}

/// Joins attempts' archives into one.
pub struct Bundle<W: Write>(Builder<W>);

impl<W: Write> Bundle<W> {
    pub fn new(out: W) -> Self {
        Self(Builder::new(out))
    }

    pub fn add(&mut self, folder: &Path, tar: impl Read) -> io::Result<()> {
        scan(BufReader::new(tar), Limits::STORED, |path, kind, content| {
            let kind = if let Kind::Copy(of) = kind { Kind::Copy(folder.join(of)) } else { kind };
            append(&mut self.0, &folder.join(path), &kind, content)
        })
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.flush()
    }
}

/// For an archive that was made elsewhere: whether a [`Bundle`] will take it.
pub fn check(tar: impl Read) -> io::Result<()> {
    scan(BufReader::new(tar), Limits::STORED, |_, _, _| Ok(()))
}
