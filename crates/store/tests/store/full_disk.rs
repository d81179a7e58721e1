//! A store on a disk that something else fills.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
    process::Command,
};

use ganger_store::{MAX_VALUE_BYTES, Read, Sqlite, Store, StoreError};
use tempfile::TempDir;

use crate::{commit, everything, put};

struct SmallDisk(TempDir);

impl SmallDisk {
    fn mount() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=8m", "tmpfs"]).arg(dir.path());
        assert!(mount.status().unwrap().success());
        Self(dir)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn fill(&self) {
        let mut filler =
            File::options().create(true).append(true).open(self.path().join("filler")).unwrap();
        assert_eq!(
            io::copy(&mut io::repeat(1), &mut filler).unwrap_err().kind(),
            ErrorKind::StorageFull
        );
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_full_disk_refuses_new_work_loses_nothing_and_recovers() {
    let disk = SmallDisk::mount();
    let mut store = Sqlite::open(disk.path()).unwrap();
    commit(&mut store, [put("a", "before")]).unwrap();
    disk.fill();

    let refusal = store.check_room().unwrap_err();
    assert!(
        matches!(&refusal, StoreError::Full(text) if text.contains(disk.path().to_str().unwrap()))
    );
    // Far more log than the ballast makes room for: the log has to be reused.
    for round in 0..1000 {
        commit(&mut store, [put("b", round.to_string())]).unwrap();
    }
    let huge = || ["x", "y", "z"].map(|key| put(key, vec![1; MAX_VALUE_BYTES]));
    assert!(matches!(commit(&mut store, huge()), Err(StoreError::Full(_))));

    for stop in [drop, Sqlite::close] {
        stop(store);
        disk.fill();
        store = Sqlite::open(disk.path()).unwrap();
        let expected = [("a".into(), "before".into()), ("b".into(), "999".into())];
        assert_eq!(everything(&store.reader().unwrap()), expected);
        assert!(matches!(store.check_room(), Err(StoreError::Full(_))));
    }

    fs::remove_file(disk.path().join("filler")).unwrap();
    assert_eq!(store.check_room(), Ok(()));
    assert_eq!(fs::metadata(disk.path().join("store.ballast")).unwrap().len(), 512 << 10);
    commit(&mut store, huge()).unwrap();
    assert!(store.get(b"z").unwrap().is_some());
}
