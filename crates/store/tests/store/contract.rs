//! What holds for every store.

use ganger_store::{
    Batch, MAX_VALUE_BYTES, MemoryStore, Order, Revision, Sqlite, Store, StoreError,
};

use crate::{commit, delete, everything, put};

macro_rules! on_every_store {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            fn memory() {
                super::$case(super::MemoryStore::default());
            }

            #[test]
            fn sqlite() {
                let dir = tempfile::tempdir().unwrap();
                super::$case(super::Sqlite::open(dir.path()).unwrap());
            }
        }
    )*};
}

on_every_store!(
    starts_empty,
    applies_ops_in_order,
    scans_half_open_ranges_from_either_end,
    orders_keys_by_their_bytes,
    refuses_a_stale_fence,
    refuses_a_whole_batch_for_one_oversized_value,
);

fn starts_empty(mut store: impl Store) {
    assert_eq!(store.revision(), Ok(Revision(0)));
    assert_eq!(store.get(b"a"), Ok(None));
    assert_eq!(store.check_room(), Ok(()));
    assert_eq!(commit(&mut store, []), Ok(Revision(1)));
    assert_eq!(everything(&store), []);
}

fn applies_ops_in_order(mut store: impl Store) {
    let ops = [put("a", "1"), put("a", "2"), put("b", "1"), delete("b"), delete("c"), put("c", "")];
    commit(&mut store, ops).unwrap();
    assert_eq!(everything(&store), [("a".into(), "2".into()), ("c".into(), vec![])]);
    assert_eq!(store.get(b"c"), Ok(Some(vec![])));
}

fn scans_half_open_ranges_from_either_end(mut store: impl Store) {
    commit(&mut store, ["a", "b", "c", "d", "e"].map(|key| put(key, key))).unwrap();
    let scan = |from: &str, to: &str, order, limit| -> Vec<u8> {
        let entries = store.scan(from.as_bytes(), to.as_bytes(), order, limit).unwrap();
        entries.into_iter().flat_map(|(_, value)| value).collect()
    };
    assert_eq!(scan("b", "e", Order::Ascending, 9), b"bcd");
    assert_eq!(scan("b", "e", Order::Ascending, 2), b"bc");
    assert_eq!(scan("b", "e", Order::Descending, 2), b"dc");
    assert_eq!(scan("b", "e", Order::Ascending, 0), b"");
    assert_eq!(scan("b", "b", Order::Ascending, 9), b"");
    assert_eq!(scan("e", "b", Order::Descending, 9), b"");
}

fn orders_keys_by_their_bytes(mut store: impl Store) {
    let keys: [&[u8]; 6] = [b"", b"\0", b"\0\0", b"10", b"9", b"\xfe"];
    commit(&mut store, keys.iter().rev().map(|key| put(key, "x"))).unwrap();
    let found: Vec<_> = everything(&store).into_iter().map(|(key, _)| key).collect();
    assert_eq!(found, keys);
}

fn refuses_a_stale_fence(mut store: impl Store) {
    commit(&mut store, [put("a", "1")]).unwrap();
    let stale = Batch { fence: Revision(0), ops: vec![delete("a")], watermark: 0 };
    assert_eq!(store.commit(&stale), Err(StoreError::Fenced));
    assert_eq!(store.get(b"a"), Ok(Some("1".into())));
    assert_eq!(commit(&mut store, []), Ok(Revision(2)));
}

fn refuses_a_whole_batch_for_one_oversized_value(mut store: impl Store) {
    let largest = vec![7; MAX_VALUE_BYTES];
    commit(&mut store, [put("a", &largest)]).unwrap();
    commit(&mut store, [delete("a"), put("b", vec![7; MAX_VALUE_BYTES + 1])]).unwrap_err();
    assert!(everything(&store) == [("a".into(), largest)]);
}
