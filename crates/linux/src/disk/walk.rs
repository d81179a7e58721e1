//! Looking at every file in a folder.

use std::{
    collections::VecDeque,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
};

/// A search that follows no link, and passes over what it may not read.
#[derive(Debug, Clone, Copy)]
pub struct Walk {
    /// The walk keeps to this file system, if one is given.
    pub device: Option<u64>,
    /// The walk gives up after this many files and folders.
    pub most_entries: usize,
}

impl Walk {
    pub const WHOLE: Self = Self { device: None, most_entries: usize::MAX };

    /// Calls `visit` for all that lies in `top`, the upper levels first.
    pub fn visit(self, top: &Path, mut visit: impl FnMut(&Metadata)) {
        let is_in_reach = |file: &Metadata| self.device.is_none_or(|device| device == file.dev());
        if !fs::metadata(top).is_ok_and(|top| is_in_reach(&top)) {
            return;
        }
        let mut folders = VecDeque::from([top.to_owned()]);
        let mut entries_left = self.most_entries;
        while let Some(folder) = folders.pop_front() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if entries_left == 0 {
                    return;
                }
                entries_left -= 1;
                let Some(file) = entry.metadata().ok().filter(is_in_reach) else { continue };
                visit(&file);
                if file.is_dir() {
                    folders.push_back(entry.path());
                }
            }
        }
    }

    /// The bytes that all in `top` takes on the disk.
    pub fn size(self, top: &Path) -> u64 {
        let mut bytes = 0;
        self.visit(top, |file| bytes += allocated(file) / file.nlink().max(1));
        bytes
    }
}

/// The bytes that a file takes on the disk, which for one with holes is less than its length.
pub fn allocated(file: &Metadata) -> u64 {
    file.blocks() * 512
}
