//! A batch is whole or absent, wherever its writer stops.

use std::thread;

use ganger_store::{Batch, Etcd, EtcdReader, Op, Read, Revision, Store, StoreError};

use super::{
    Cluster,
    cluster::{address, with_long_lease},
    lead,
    relay::{Loss, Relay},
    win,
};
use crate::{commit, everything, put};

/// Sets every key to the number of the revision that the batch makes.
#[derive(Clone, Copy)]
struct Shape {
    keys: u16,
    value_bytes: usize,
}

const SMALL: Shape = Shape { keys: 3, value_bytes: 1 };
/// Two transactions to stage, and three to apply.
const LARGE: Shape = Shape { keys: 300, value_bytes: 3000 };

impl Shape {
    fn batch(self, Revision(fence): Revision) -> Batch {
        let value = vec![fence as u8 + 1; self.value_bytes];
        let ops: Vec<Op> = (0..self.keys).map(|key| put(key.to_be_bytes(), &value)).collect();
        Batch { fence: Revision(fence), ops, watermark: fence + 1 }
    }

    /// The one batch that all of the store shows.
    fn seen_in(self, store: &impl Read) -> Revision {
        let entries = everything(store);
        let number = store.watermark().unwrap();
        assert_eq!(entries.len(), usize::from(self.keys));
        let expected = vec![number as u8; self.value_bytes];
        assert!(entries.iter().all(|(_, value)| *value == expected), "half a batch shows");
        Revision(number)
    }

    fn seen_by(self, reader: &EtcdReader) -> Revision {
        reader.snapshot(|snapshot| self.seen_in(snapshot)).unwrap()
    }
}

/// Every write of a commit of [`LARGE`], with whether the batch is published if the line breaks
/// there.
fn stages() -> impl Iterator<Item = (usize, Loss, bool)> {
    (0..5)
        .flat_map(|writes| [(writes, Loss::Request, writes > 1), (writes, Loss::Reply, writes > 0)])
}

#[test]
#[ignore = "needs etcd"]
fn a_batch_that_fits_is_one_request() {
    let cluster = Cluster::start(1, &[]);
    let leadership = win(&cluster.config(), "test");
    let relay = Relay::start();
    let mut store = Etcd::open(&relay.config(), &leadership).unwrap();
    relay.take_traffic();
    let fence = store.commit(&Shape { keys: 126, value_bytes: 6000 }.batch(Revision(0))).unwrap();
    assert_eq!(relay.take_traffic().requests, 1);
    store.commit(&LARGE.batch(fence)).unwrap();
    assert_eq!(relay.take_traffic().requests, 5);
    assert_eq!(cluster.count("/test/@log"), 0);
}

#[test]
#[ignore = "needs etcd"]
fn a_reader_beside_the_writer_sees_whole_batches() {
    let cluster = Cluster::start(1, &[]);
    let (_leadership, mut store) = lead(&cluster.config());
    let shape = Shape { keys: 3000, value_bytes: 1500 };
    let reader = store.reader();
    let first = store.commit(&shape.batch(Revision(0))).unwrap();
    let writer = thread::spawn(move || {
        (0..4).fold(first, |fence, _| store.commit(&shape.batch(fence)).unwrap())
    });
    let mut seen = vec![shape.seen_by(&reader)];
    while !writer.is_finished() {
        seen.push(shape.seen_by(&reader));
    }
    assert!(seen.is_sorted());
    assert_eq!((writer.join().unwrap(), shape.seen_by(&reader)), (Revision(5), Revision(5)));
}

#[test]
#[ignore = "needs etcd"]
fn the_next_leader_finishes_or_discards_what_was_left() {
    let cluster = Cluster::start(1, &[]);
    let config = cluster.config();
    let relay = Relay::start();
    let reader = EtcdReader::new(&config).unwrap();
    let mut fence = lead(&config).1.commit(&LARGE.batch(Revision(0))).unwrap();
    for (writes, loss, is_published) in stages() {
        let leadership = win(&config, "old");
        let mut old = Etcd::open(&relay.config(), &leadership).unwrap();
        relay.break_after(writes, loss);
        assert!(matches!(old.commit(&LARGE.batch(fence)), Err(StoreError::Unavailable(_))));
        let is_retired = (writes, loss) == (4, Loss::Reply);
        assert_eq!(LARGE.seen_by(&reader).0, fence.0 + u64::from(is_retired));
        drop(leadership);

        // Nobody has touched the head, so a lost request is stopped by its term alone.
        let before = cluster.revision();
        relay.deliver_late();
        assert_eq!(cluster.revision(), before);

        let (_leadership, new) = lead(&config);
        fence.0 += u64::from(is_published);
        assert_eq!(
            (new.revision(), LARGE.seen_by(&reader)),
            (Ok(fence), fence),
            "{writes} {loss:?}"
        );
        assert_eq!(cluster.count("/test/@log"), 0);
        relay.mend();
        assert_eq!(old.revision(), Err(StoreError::Fenced));
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_writer_recovers_from_a_failure_at_any_stage() {
    let cluster = Cluster::start(1, &[]);
    let leadership = win(&cluster.config(), "test");
    let relay = Relay::start();
    let mut store = Etcd::open(&relay.config(), &leadership).unwrap();
    let mut fence = store.commit(&LARGE.batch(Revision(0))).unwrap();
    for (writes, loss, is_published) in stages() {
        relay.break_after(writes, loss);
        store.commit(&LARGE.batch(fence)).unwrap_err();
        if writes == 2 {
            // The recovery is cut off in its turn.
            relay.mend();
            relay.break_after(1, loss);
            store.revision().unwrap_err();
        }
        relay.mend();
        fence.0 += u64::from(is_published);
        assert_eq!((LARGE.seen_in(&store), store.revision()), (fence, Ok(fence)));
        relay.deliver_late();
        assert_eq!((LARGE.seen_in(&store), cluster.count("/test/@log")), (fence, 0));
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_commit_that_was_given_up_cannot_land_later() {
    let cluster = Cluster::start(1, &[]);
    let leadership = win(&cluster.config(), "test");
    let relay = Relay::start();
    let mut store = Etcd::open(&relay.config(), &leadership).unwrap();
    relay.break_after(0, Loss::Request);
    commit(&mut store, [put("late", "")]).unwrap_err();
    relay.mend();
    assert_eq!(store.revision(), Ok(Revision(0)));
    relay.deliver_late();
    assert_eq!((store.revision(), store.get(b"late")), (Ok(Revision(0)), Ok(None)));
}

#[test]
#[ignore = "needs etcd"]
fn a_lost_request_or_reply_is_no_error_if_another_member_answers() {
    let _cluster = Cluster::start(1, &[]);
    let relay = Relay::start();
    for (prefix, shape, writes) in [("small", SMALL, 1), ("large", LARGE, 5)] {
        let config = with_long_lease(&format!("etcd://{},{}/{prefix}", relay.address, address(0)));
        relay.break_after(0, Loss::Reply);
        let leadership = win(&config, "test");
        let mut fence = Revision(0);
        assert!(relay.mend(), "the claim's reply was lost too");
        for (writes, loss, _) in stages().take(2 * writes) {
            let mut store = Etcd::open(&config, &leadership).unwrap();
            relay.break_after(writes, loss);
            let next = Revision(fence.0 + 1);
            assert_eq!(store.commit(&shape.batch(fence)), Ok(next));
            assert!(relay.mend());
            relay.take_traffic();
            assert_eq!((store.revision(), shape.seen_in(&store)), (Ok(next), next));
            assert_eq!(relay.take_traffic().requests, 0, "it stays with the member that worked");
            fence = next;
        }
    }
}
