//! Snapshots that no job uses.

use ganger_core::Time;
use ganger_spec::{Digest, Name, SnapshotId};
use ganger_store::MemoryStore;

use crate::{Controller, gc::FIRST_USE_TIMEOUT};

#[test]
fn an_unused_upload_is_reported_until_its_deletion_is_sure() {
    let id = SnapshotId { owner: Name::resembling("ann"), digest: Digest([0; 32]) };
    let start = Time(1);
    let due = start + FIRST_USE_TIMEOUT;
    let mut controller = Controller::open(MemoryStore::default(), start).unwrap();
    controller.expect_snapshot(start, &id).unwrap();
    let unused = |controller: &mut Controller<_>, now| {
        controller.commit(now, |_| false).unwrap().unused_snapshots
    };
    assert_eq!([unused(&mut controller, start), unused(&mut controller, start)], [[], []]);
    assert_eq!(controller.next_deadline(), Some(due));
    assert_eq!(unused(&mut controller, due), std::slice::from_ref(&id));
    // As after a crash before the file was deleted.
    controller.recover(due).unwrap();
    assert_eq!(unused(&mut controller, due), [id]);
    assert_eq!(unused(&mut controller, due), []);
    controller.recover(due).unwrap();
    assert_eq!(controller.next_deadline(), None);
}
