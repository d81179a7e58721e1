//! The files that attempts leave: one archive for each, and one of them all for a client.

use std::{
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use ganger_spec::Patterns;
use tar::Builder;

use crate::{
    Limits, Root,
    errors::about,
    read::{Kind, scan},
    root::Entry,
    write::{Contents, append, is_missing},
};

/// What a search for outputs came upon.
#[derive(Debug, Default)]
pub struct Found {
    /// The files and links that match, and can be read.
    pub paths: Vec<PathBuf>,
    /// The files that match, and the folders that a pattern names, which may not be read.
    pub unreadable: Vec<PathBuf>,
    /// The folders that may not be read, and that only a `**` leads into.
    pub unsearched: Vec<PathBuf>,
}

impl Found {
    pub fn is_complete(&self) -> bool {
        self.unreadable.is_empty() && self.unsearched.is_empty()
    }
}

/// Searches a folder for the outputs that `patterns` name. It stops well past the limit on entries.
pub fn find(root: &Root, patterns: &Patterns) -> io::Result<Found> {
    let mut folders = vec![PathBuf::new()];
    let mut found = Found::default();
    while let Some(folder) = folders.pop() {
        let entries = match root.list(&folder) {
            Err(error) if is_missing(&error) => continue,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                if patterns.names(&folder) {
                    found.unreadable.push(folder);
                } else {
                    found.unsearched.push(folder);
                }
                continue;
            }
            entries => entries.map_err(about(&folder))?,
        };
        for Entry { path, is_folder } in entries {
            if is_folder {
                if patterns.may_match_within(&path) {
                    folders.push(path);
                }
            } else if patterns.matches(&path) {
                if root.is_unreadable_file(&path) {
                    found.unreadable.push(path);
                } else {
                    found.paths.push(path);
                }
            }
        }
        if (found.paths.len() + found.unreadable.len()) as u64 > 2 * Limits::STORED.entries {
            break;
        }
    }
    Ok(found)
}

/// Writes one attempt's archive. A link is kept as a link.
pub fn pack(root: &Root, paths: &[PathBuf], out: impl Write) -> io::Result<()> {
    Contents::of(root, paths.to_vec(), Limits::STORED)?.write(out)?.flush()
}

/// The paths in an archive that [`pack`] made.
pub fn paths(tar: impl Read) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    scan(BufReader::new(tar), Limits::STORED, |path, _, _| {
        paths.push(path.to_owned());
        Ok(())
    })?;
    Ok(paths)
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

/// Checks that a [`Bundle`] will take an archive that was made elsewhere.
pub fn check(tar: impl Read) -> io::Result<()> {
    scan(BufReader::new(tar), Limits::STORED, |_, _, _| Ok(()))
}
