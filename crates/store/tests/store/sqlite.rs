//! A sound store on disk.

use std::{fs, os::unix::fs::PermissionsExt};

use ganger_store::{Read, Revision, Sqlite, Store, StoreError};

use crate::{commit, delete, everything, put};

#[test]
fn commits_outlive_a_close_and_a_crash() {
    for stop in [Sqlite::close, drop] {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Sqlite::open(dir.path()).unwrap();
        commit(&mut store, [put("a", "1")]).unwrap();
        stop(store);
        let store = Sqlite::open(dir.path()).unwrap();
        assert_eq!(store.revision(), Ok(Revision(1)));
        assert_eq!(store.get(b"a"), Ok(Some("1".into())));
    }
}

#[test]
fn a_snapshot_ignores_later_commits() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Sqlite::open(dir.path()).unwrap();
    commit(&mut store, [put("a", "old")]).unwrap();
    let reader = store.reader().unwrap();
    let seen = reader.snapshot(|snapshot| {
        commit(&mut store, [put("a", "new")]).unwrap();
        snapshot.get(b"a").unwrap()
    });
    assert_eq!(seen, Ok(Some("old".into())));
    let seen = std::thread::spawn(move || reader.get(b"a")).join().unwrap();
    assert_eq!(seen, Ok(Some("new".into())));
}

#[test]
fn files_are_private() {
    let dir = tempfile::tempdir().unwrap();
    let _store = Sqlite::open(dir.path()).unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 5);
    for file in fs::read_dir(&dir).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[test]
fn values_of_any_size_replace_each_other_and_leave_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = Sqlite::open(dir.path()).unwrap();
    let sizes = [None, Some(0), Some(700), Some(900), Some(4060), Some(9000), Some(512 << 10)];
    let mut expected = Vec::new();
    for (n, (old, new)) in sizes.iter().flat_map(|old| sizes.map(|new| (*old, new))).enumerate() {
        let key = vec![n as u8];
        let set = |size: Option<_>, byte| size.map_or(delete(&key), |n| put(&key, vec![byte; n]));
        commit(&mut store, [set(old, 1), set(new, 2)]).unwrap();
        let value = new.map(|size| vec![2; size]);
        assert!(store.get(&key).unwrap() == value, "{old:?} to {new:?}");
        expected.extend(value.map(|value| (key, value)));
    }
    drop(store);
    // Salvage would bring back a large value that had only lost its key.
    let salvage = Sqlite::salvage(dir.path()).unwrap();
    assert!(salvage.notes.is_empty() && everything(&salvage.entries) == expected);
    assert!(everything(&Sqlite::open(dir.path()).unwrap()) == expected);

    let database = rusqlite::Connection::open(dir.path().join("store.db")).unwrap();
    let longest =
        database.query_row("SELECT max(length(value)) FROM records", [], |row| row.get(0));
    assert_eq!(longest, Ok(704), "only small values, with their checksum, are among the keys");
}

#[test]
fn the_oldest_format_opens_and_is_raised_by_the_first_commit() {
    let dir = tempfile::tempdir().unwrap();
    Sqlite::open(dir.path()).unwrap().close();
    let database = rusqlite::Connection::open(dir.path().join("store.db")).unwrap();
    database.pragma_update(None, "user_version", 1).unwrap();
    drop(database);
    assert!(Sqlite::salvage(dir.path()).unwrap().notes.is_empty());

    Sqlite::open(dir.path()).unwrap().close();
    let mut store = Sqlite::open(dir.path()).unwrap();
    assert_eq!(store.format(), Ok(1));
    commit(&mut store, [put("a", "1")]).unwrap();
    drop(store);
    assert_eq!(Sqlite::open(dir.path()).unwrap().format(), Ok(2));
}

#[test]
fn a_store_whose_records_are_refused_is_left_as_it_is() {
    for stop in [Sqlite::close, drop] {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Sqlite::open(dir.path()).unwrap();
        commit(&mut store, [put("version", "9")]).unwrap();
        stop(store);
        let files = || {
            let mut paths: Vec<_> =
                fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path()).collect();
            paths.sort();
            Vec::from_iter(paths.into_iter().map(|path| (fs::read(&path).unwrap(), path)))
        };
        let before = files();
        let newer = StoreError::NewerSchema { found: 9, supported: 1 };
        let refused = Sqlite::open_if(dir.path(), |records| {
            assert_eq!(records.get(b"version"), Ok(Some("9".into())));
            Err(newer.clone())
        });
        assert_eq!(refused.unwrap_err(), newer);
        assert!(files() == before);
    }
}
