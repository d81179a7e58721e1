//! Damage is reported with its place, changes nothing, and can be repaired.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use ganger_store::{Entry, Read, Sqlite, StoreError};
use tempfile::TempDir;

use crate::{commit, delete, everything, put};

const PAGE: u64 = 4096;
const FRAME: u64 = PAGE + 24;

/// A store of several levels, with long values and deleted records. Returns what it holds.
fn populated(stop: fn(Sqlite)) -> (TempDir, Vec<Entry>) {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Sqlite::open(dir.path()).unwrap();
    let key = |n: usize| format!("key-{n:04}");
    let value = |n: usize| format!("value-{n:04}").repeat(if n % 100 == 7 { n } else { 10 });
    commit(&mut store, (0..1500).map(|n| put(key(n), value(n)))).unwrap();
    commit(&mut store, (500..1000).map(|n| delete(key(n)))).unwrap();
    let entries = everything(&store);
    stop(store);
    (dir, entries)
}

fn overwrite(file: &Path, at: u64, bytes: &[u8]) {
    File::options().write(true).open(file).unwrap().write_all_at(bytes, at).unwrap();
}

/// Changes a byte of `text` everywhere, since unused space may hold old copies. Returns where.
fn spoil(file: &Path, text: &str) -> Vec<u64> {
    let bytes = fs::read(file).unwrap();
    let windows = (0..).zip(bytes.windows(text.len()));
    let copies = windows.filter(|(_, window)| *window == text.as_bytes()).map(|(at, _)| at);
    copies.inspect(|&at| overwrite(file, at, b"V")).collect()
}

fn fingerprints(dir: &Path) -> BTreeMap<PathBuf, u32> {
    let files = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    files.map(|path| (path.clone(), crc32fast::hash(&fs::read(path).unwrap()))).collect()
}

/// Why the store does not open. Neither trying nor salvaging may change a file.
fn refusal(dir: &TempDir) -> StoreError {
    let before = fingerprints(dir.path());
    let error = Sqlite::open(dir.path()).unwrap_err();
    let _ = Sqlite::salvage(dir.path());
    assert_eq!(fingerprints(dir.path()), before);
    error
}

#[track_caller]
fn assert_damaged(dir: &TempDir, expected: &str) {
    let message = refusal(dir).to_string();
    assert!(message.contains(expected) && message.ends_with("`ganger server repair`"), "{message}");
}

#[test]
fn a_sound_store_is_salvaged_whole() {
    for stop in [Sqlite::close, drop] {
        let (dir, entries) = populated(stop);
        let salvage = Sqlite::salvage(dir.path()).unwrap();
        assert_eq!((salvage.watermark, salvage.notes), (20, vec![]));
        assert!(everything(&salvage.entries) == entries);
    }
}

#[test]
fn a_zeroed_log_tail_is_reported_and_repaired() {
    let (dir, entries) = populated(drop);
    let log = dir.path().join("store.db-wal");
    let intact = fs::metadata(&log).unwrap().len();
    let mut store = Sqlite::open(dir.path()).unwrap();
    commit(&mut store, [put("late", "1")]).unwrap();
    commit(&mut store, [put("later", "2")]).unwrap();
    drop(store);
    overwrite(&log, intact + 100, &[0; 2 * FRAME as usize]);

    let loss =
        format!("commits 3 to 4 are lost: store.db-wal is bad or cut short at byte {intact}");
    assert_damaged(&dir, &loss);
    let salvage = Sqlite::salvage(dir.path()).unwrap();
    assert_eq!((salvage.watermark, salvage.notes), (40, vec![loss]));

    let old_log = fs::read(&log).unwrap();
    let kept = Sqlite::replace(dir.path(), &salvage.entries, salvage.watermark).unwrap();
    assert_eq!(kept, dir.path().join("damaged-1"));
    assert!(fs::read(kept.join("store.db-wal")).unwrap() == old_log);
    assert!(everything(&Sqlite::open(dir.path()).unwrap()) == entries);
    assert_eq!(Sqlite::salvage(dir.path()).unwrap().watermark, 40);
    assert_eq!(Sqlite::replace(dir.path(), &salvage.entries, 40), Ok(dir.path().join("damaged-2")));
}

#[test]
fn a_commit_that_a_crash_cut_short_is_no_damage() {
    let (dir, entries) = populated(drop);
    let log = dir.path().join("store.db-wal");
    overwrite(&log, fs::metadata(&log).unwrap().len(), &[9; 1000]);
    assert!(everything(&Sqlite::open(dir.path()).unwrap()) == entries);
}

#[test]
fn a_changed_byte_costs_one_record() {
    let (dir, mut entries) = populated(Sqlite::close);
    let database = dir.path().join("store.db");
    let copies = spoil(&database, "value-1234");
    assert_damaged(&dir, "key-1234 fails its checksum");
    let message = refusal(&dir).to_string();
    let place = |at| format!("store.db has a bad page at byte {} ", at / PAGE * PAGE);
    assert!(copies.into_iter().any(|at| message.contains(&place(at))), "{message}");
    entries.retain(|(key, _)| key != b"key-1234");
    assert!(everything(&Sqlite::salvage(dir.path()).unwrap().entries) == entries);
}

#[test]
fn a_changed_byte_in_a_large_value_costs_one_record() {
    let (dir, mut entries) = populated(Sqlite::close);
    let database = dir.path().join("store.db");
    spoil(&database, "value-1207");
    assert_damaged(&dir, "key-1207 fails its checksum");
    entries.retain(|(key, _)| key != b"key-1207");
    let salvage = Sqlite::salvage(dir.path()).unwrap();
    assert!(salvage.notes.len() == 1 && everything(&salvage.entries) == entries);
}

#[test]
fn whichever_page_is_lost_the_others_are_salvaged() {
    let (dir, entries) = populated(Sqlite::close);
    let database = dir.path().join("store.db");
    let sound = fs::read(&database).unwrap();
    for (at, page) in (0..).step_by(PAGE as usize).zip(sound.chunks(PAGE as usize)) {
        overwrite(&database, at, &[0; PAGE as usize]);
        let salvage = Sqlite::salvage(dir.path()).unwrap();
        let found = everything(&salvage.entries);
        assert!(found.iter().all(|entry| entries.binary_search(entry).is_ok()), "byte {at}");
        assert!(found.len() + 40 > entries.len(), "byte {at}");
        assert_eq!(salvage.watermark, 20);
        if found.len() < entries.len() {
            assert!(!salvage.notes.is_empty(), "byte {at}");
            let opened = Sqlite::open(dir.path());
            assert!(matches!(opened, Err(StoreError::Damaged(_))), "byte {at}: {opened:?}");
        }
        overwrite(&database, at, page);
    }
}

#[test]
fn a_lost_header_is_reported() {
    let (dir, _) = populated(Sqlite::close);
    overwrite(&dir.path().join("store.db"), 0, &[0xaa; 100]);
    assert_damaged(&dir, "store.db has a bad page at byte 0");
}

#[test]
fn a_missing_database_is_not_taken_for_a_new_store() {
    let (dir, _) = populated(Sqlite::close);
    fs::remove_file(dir.path().join("store.db")).unwrap();
    assert_damaged(&dir, "store.db is missing or empty, and its 2 commits are lost");
    assert_eq!(Sqlite::salvage(dir.path()).unwrap().watermark, 20);
}

#[test]
fn a_damaged_mark_loses_nothing() {
    let (dir, entries) = populated(drop);
    fs::write(dir.path().join("store.mark"), [0; 4096]).unwrap();
    assert!(everything(&Sqlite::open(dir.path()).unwrap()) == entries);
}

#[test]
fn damage_that_a_clean_stop_hides_is_caught_on_reading_and_stops_all_writing() {
    let (dir, _) = populated(Sqlite::close);
    let database = dir.path().join("store.db");
    let modified = fs::metadata(&database).unwrap().modified().unwrap();
    spoil(&database, "value-1234");
    File::open(&database).unwrap().set_modified(modified).unwrap();

    let mut store = Sqlite::open(dir.path()).unwrap();
    let damage = store.reader().unwrap().get(b"key-1234").unwrap_err();
    assert!(matches!(damage, StoreError::Damaged(_)), "{damage}");
    assert_eq!(commit(&mut store, [put("a", "1")]), Err(damage));
    store.close();
    assert_damaged(&dir, "key-1234 fails its checksum");
}

#[test]
fn a_newer_format_is_refused() {
    let (dir, _) = populated(Sqlite::close);
    overwrite(&dir.path().join("store.db"), 60, &3u32.to_be_bytes());
    let newer = StoreError::Newer { found: 3, supported: 2 };
    assert_eq!(refusal(&dir), newer);
    assert_eq!(Sqlite::salvage(dir.path()).unwrap_err(), newer);
}
