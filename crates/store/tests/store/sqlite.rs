//! A sound store on disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ganger_store::{Read, Revision, Sqlite, Store};

use crate::{commit, put};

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
