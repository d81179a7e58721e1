//! What holds for every store.

use std::collections::BTreeMap;

use ganger_store::{
    Batch, MAX_KEY_BYTES, MAX_VALUE_BYTES, MemoryStore, Order, Read, Revision, Sqlite, Store,
    StoreError,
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

            #[test]
            #[ignore = "needs etcd"]
            fn etcd() {
                let cluster = crate::etcd::Cluster::start(1, &[]);
                let (_leadership, store) = crate::etcd::lead(&cluster.config());
                super::$case(store);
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
    refuses_an_oversized_key,
    keeps_the_highest_watermark,
    takes_a_batch_of_any_size,
    scans_as_a_sorted_map_does,
    works_through_a_box,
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

fn refuses_an_oversized_key(mut store: impl Store) {
    let (longest, largest) = (vec![1; MAX_KEY_BYTES], vec![7; MAX_VALUE_BYTES]);
    commit(&mut store, [put(&longest, &largest)]).unwrap();
    commit(&mut store, [delete(&longest), put(vec![1; MAX_KEY_BYTES + 1], "")]).unwrap_err();
    assert!(everything(&store) == [(longest, largest)]);
}

fn keeps_the_highest_watermark(mut store: impl Store) {
    assert_eq!(store.watermark(), Ok(0));
    for (fence, watermark) in [(0, 7), (1, u64::MAX), (2, 3)] {
        store.commit(&Batch { fence: Revision(fence), ops: vec![], watermark }).unwrap();
    }
    assert_eq!(store.watermark(), Ok(u64::MAX));
}

fn takes_a_batch_of_any_size(mut store: impl Store) {
    let small = |n: u32| (n.to_be_bytes().to_vec(), n.to_string().into_bytes());
    let large = |n: u8| (vec![b'L', n], vec![n; MAX_VALUE_BYTES]);
    let expected: Vec<_> = (1000..3000).map(small).chain((0..12).map(large)).collect();
    let ops = (0..3000).map(|n| put(small(n).0, "overwritten"));
    let ops = ops.chain((0..2000).map(|n| delete(small(n).0)));
    let ops = ops.chain(expected.iter().map(|(key, value)| put(key, value)));
    assert_eq!(commit(&mut store, ops), Ok(Revision(1)));
    assert_eq!((store.revision(), store.watermark()), (Ok(Revision(1)), Ok(10)));
    assert!(everything(&store) == expected);
    let backwards = store.scan(b"", b"M", Order::Descending, usize::MAX).unwrap();
    assert!(backwards.iter().eq(expected.iter().rev()));
}

fn scans_as_a_sorted_map_does(mut store: impl Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let key = |random: &mut fastrand::Rng| match random.u8(..4) {
        0 => [b"j".as_slice(), &random.u64(..5000).to_be_bytes()].concat(),
        1 => [b"name\0with a long start\0".as_slice(), &random.u16(..).to_be_bytes()].concat(),
        2 => [b"z".as_slice(), &vec![0; random.usize(..400)]].concat(),
        _ => (0..random.u8(..8)).map(|_| [0, 1, b'j', 0xff][random.usize(..4)]).collect(),
    };
    let mut model = BTreeMap::new();
    for round in 0..3 {
        let from = key(&mut random);
        let to = key(&mut random);
        let gone: Vec<_> = model.extract_if(.., |key, _| (&from..&to).contains(&key)).collect();
        commit(&mut store, gone.into_iter().map(|(key, _)| delete(key))).unwrap();
        let added: Vec<_> = (0..4000).map(|_| (key(&mut random), vec![round])).collect();
        commit(&mut store, added.iter().map(|(key, value)| put(key, value))).unwrap();
        model.extend(added);
        for _ in 0..40 {
            let mut ends = [key(&mut random), key(&mut random)];
            ends.sort();
            let [from, to] = ends;
            let limit = [1, 20, 700, usize::MAX][random.usize(..4)];
            let all = model.range(from.clone()..to.clone());
            let all = all.map(|(key, value)| (key.clone(), value.clone()));
            let scan = |order| store.scan(&from, &to, order, limit).unwrap().into_iter();
            assert!(scan(Order::Ascending).eq(all.clone().take(limit)), "{from:?}..{to:?}");
            assert!(scan(Order::Descending).eq(all.rev().take(limit)), "{from:?}..{to:?}");
        }
    }
}

fn works_through_a_box(store: impl Store + Send) {
    let mut store: Box<dyn Store + Send> = Box::new(store);
    commit(&mut store, [put("a", "1")]).unwrap();
    let read: &dyn Read = &store;
    assert_eq!((everything(&read), read.watermark()), (vec![("a".into(), "1".into())], Ok(10)));
    store.close_boxed();
}
