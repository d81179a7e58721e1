//! Reads what is left of a damaged store, and puts a new store in its place.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::{
    Sqlite,
    ballast::Ballast,
    btree::{self, Walk},
    database::{self, HEAD_ROOT, LARGE_ROOT, RECORDS_ROOT},
    error::SqliteError,
    files::{DATABASE, DRAFT, Files, LOG, LOG_INDEX, MARK, if_present},
    inspect,
    mark::{Condition, Mark, MarkFile},
    pages::Pages,
    record::Head,
};
use crate::{MemoryStore, StoreError};

const MAX_PAGES_NAMED: usize = 10;

/// What could be read of a damaged store.
#[derive(Debug)]
pub struct Salvage {
    /// The records that passed their checksums.
    pub entries: MemoryStore,
    /// The highest watermark known, which may come from a commit that is lost.
    pub watermark: u64,
    /// What is damaged or lost, in words. Empty if everything was read.
    pub notes: Vec<String>,
}

impl Sqlite {
    /// Reads every intact record of a store that is not open, and changes nothing.
    ///
    /// The log counts up to its first bad frame. What follows is left out, since it would apply
    /// batches in part.
    pub fn salvage(dir: &Path) -> Result<Salvage, StoreError> {
        let files = Files::in_folder(dir);
        salvage(&files).map_err(|error| error.report(&files))
    }

    /// Puts a store with just `entries` in the place of one that is not open. Returns the folder
    /// that the old files were moved to.
    pub fn replace(
        dir: &Path,
        entries: &MemoryStore,
        watermark: u64,
    ) -> Result<PathBuf, StoreError> {
        let files = Files::in_folder(dir);
        replace(&files, entries, watermark).map_err(|error| {
            let _ = fs::remove_file(files.path(DRAFT));
            error.report(&files)
        })
    }
}

fn salvage(files: &Files) -> Result<Salvage, SqliteError> {
    let mark = Mark::read(files)?;
    let pages = Pages::open(files)?;
    let mut walk = Walk::new(&pages);
    let mut notes = Vec::new();

    let mut head = None;
    walk.tree(HEAD_ROOT, |(_, value)| head = Head::decode(&value));
    let mut records = BTreeMap::new();
    for root in [RECORDS_ROOT, LARGE_ROOT] {
        walk.tree(root, |entry| records.extend([entry]));
    }

    if !walk.bad_pages.is_empty() {
        let reached = records.len();
        let free = btree::free_pages(&pages);
        let may_be_stale = free.is_none();
        walk.orphans(&free.unwrap_or_default(), |(key, value)| {
            records.entry(key).or_insert(value);
        });
        if may_be_stale && records.len() > reached {
            notes.push("the list of free pages is damaged, so deleted records may be back".into());
        }
    }
    if !pages.has_sound_header() {
        walk.bad_pages.insert(1);
    }

    if files.size(DATABASE)? == 0 {
        notes.extend(inspect::describe_absence(files, mark)?);
    } else {
        let named = walk.bad_pages.iter().take(MAX_PAGES_NAMED);
        notes.extend(named.map(|&page| pages.describe_bad_page(page)));
        if walk.bad_pages.len() > MAX_PAGES_NAMED {
            notes.push(format!("{} pages are bad in all", walk.bad_pages.len()));
        }
    }
    let marked = mark.map(|mark| mark.head).unwrap_or_default();
    notes.extend(head.and_then(|head| pages.describe_loss(head, marked)));

    let watermark = marked.watermark.max(head.unwrap_or_default().watermark);
    Ok(Salvage { entries: records.into_iter().collect(), watermark, notes })
}

fn replace(files: &Files, entries: &MemoryStore, watermark: u64) -> Result<PathBuf, SqliteError> {
    // The revision goes on from the old mark, which stays in place until the end: a crash on the
    // way leaves a store that is reported as missing, never one that looks new.
    let head = Mark::read(files)?.map(|mark| mark.head).unwrap_or_default().next(watermark);
    Ballast::find(files)?.release();
    database::build_draft(files, entries, head)?;

    let kept = create_folder_for_old_files(files)?;
    if_present(fs::copy(files.path(MARK), kept.path(MARK)))?;
    for name in [DATABASE, LOG, LOG_INDEX] {
        if_present(fs::rename(files.path(name), kept.path(name)))?;
    }
    kept.sync_folder()?;
    files.sync_folder()?;
    files.publish_draft()?;
    MarkFile::start(files, Mark { head, condition: Condition::InUse })?;
    Ok(kept.folder)
}

fn create_folder_for_old_files(files: &Files) -> io::Result<Files> {
    let mut number = 1;
    loop {
        let folder = files.path(&format!("damaged-{number}"));
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            outcome => return outcome.map(|()| Files { folder }),
        }
    }
}
