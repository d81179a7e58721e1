//! Space, history, versions, neighbours and the cost of scans.

use std::time::Instant;

use ganger_store::{Etcd, EtcdConfig, EtcdReader, Order, Read, Store, StoreError};
use serde_json::json;

use super::{
    Cluster,
    cluster::{address, encoded, with_long_lease},
    lead,
    relay::Relay,
    security::{enable_auth, login},
    wait_until, win,
};
use crate::{commit, everything, put};

#[test]
#[ignore = "needs etcd"]
fn a_full_etcd_stores_nothing_stays_readable_and_recovers() {
    let mut cluster = Cluster::start(1, &["--quota-backend-bytes", "4000000"]);
    let (_leadership, mut store) = lead(&cluster.config());
    let mut last = 0;
    let refusal = loop {
        match commit(&mut store, [put("a", vec![last + 1; 100_000])]) {
            Ok(_) => last += 1,
            Err(error) => break error,
        }
    };
    assert!(matches!(refusal, StoreError::Full(_)), "{refusal}");
    assert!(matches!(store.check_room(), Err(StoreError::Full(_))));

    // etcd refuses more when it is past its quota than when it has only reached it.
    cluster.kill(0);
    cluster.flags = vec!["--quota-backend-bytes=2000000".into()];
    cluster.restart(0);
    assert!(matches!(commit(&mut store, [put("b", "")]), Err(StoreError::Full(_))));
    assert_eq!(store.revision().unwrap().0, u64::from(last));
    let expected = [("a".into(), vec![last; 100_000])];
    assert!(everything(&store) == expected);
    assert!(store.reader().snapshot(|snapshot| everything(snapshot)).unwrap() == expected);

    cluster.call("kv/compaction", json!({ "revision": cluster.revision(), "physical": true }));
    cluster.call("maintenance/defragment", json!({}));
    let mut alarm = cluster.call("maintenance/alarm", json!({}))["alarms"][0].take();
    alarm["action"] = "DEACTIVATE".into();
    cluster.call("maintenance/alarm", alarm);
    wait_until("there is room", || store.check_room().is_ok());
    commit(&mut store, [put("b", "")]).unwrap();
}

#[test]
#[ignore = "needs etcd"]
fn new_work_is_refused_short_of_the_quota() {
    let cluster = Cluster::start(1, &["--quota-backend-bytes", "40000000"]);
    let mut config = cluster.config();
    config.quota_bytes = Some(40_000_000);
    let (_leadership, mut store) = lead(&config);
    // Unlike the bytes in use, which fall whenever rewritten pages are freed, this only grows.
    let file_size = || -> u64 {
        // Hashing makes etcd write out what it has buffered.
        cluster.call("maintenance/hash", json!({}));
        cluster.call("maintenance/status", json!({}))["dbSize"].as_str().unwrap().parse().unwrap()
    };
    let grow_to = |store: &mut Etcd, size: u64| {
        while file_size() <= size {
            for _ in 0..10 {
                commit(store, [put("a", vec![0; 100_000])]).unwrap();
            }
        }
    };
    grow_to(&mut store, 33_000_000);
    assert_eq!(store.check_room(), Ok(()));
    grow_to(&mut store, 36_000_000);
    wait_until("room is short", || matches!(store.check_room(), Err(StoreError::Full(_))));
    commit(&mut store, [put("b", "")]).unwrap();

    cluster.compact();
    wait_until("the freed pages count as room", || {
        commit(&mut store, [put("b", "")]).unwrap();
        store.check_room().is_ok()
    });
    assert!(file_size() > 36_000_000);
}

#[test]
#[ignore = "needs etcd"]
fn a_user_with_only_a_prefix_is_stopped_short_of_a_quota_that_nobody_has_named() {
    let cluster = Cluster::start(1, &["--quota-backend-bytes", "20000000"]);
    enable_auth(&cluster);
    let mut config = cluster.config();
    config.login = login("sesame");
    assert_stopped_short_of_20_mb(&config);
}

#[test]
#[ignore = "needs etcd"]
fn new_work_is_refused_short_of_the_quota_where_only_root_gets_the_status() {
    let _cluster = Cluster::start(1, &["--quota-backend-bytes", "20000000"]);
    let relay = Relay::start();
    relay.deny_status();
    assert_stopped_short_of_20_mb(&relay.config());
}

fn assert_stopped_short_of_20_mb(config: &EtcdConfig) {
    let (leadership, mut store) = lead(config);
    for _ in 0..120 {
        commit(&mut store, [put("a", vec![0; 100_000])]).unwrap();
    }
    assert_eq!(store.check_room(), Ok(()));
    wait_until("room is short", || {
        // A store that has just been opened has no earlier result to go by.
        store = Etcd::open(config, &leadership).unwrap();
        commit(&mut store, [put("a", vec![0; 30_000])]).unwrap();
        store.check_room().is_err()
    });
    assert!(matches!(store.check_room(), Err(StoreError::Full(why)) if why.contains("20000000")));
    commit(&mut store, [put("c", "")]).unwrap();
}

#[test]
#[ignore = "needs etcd"]
fn the_oldest_format_opens_and_is_raised_by_the_first_commit_of_any_size() {
    let cluster = Cluster::start(1, &[]);
    let config = cluster.config();
    let leadership = win(&config, "test");
    for keys in [1, 500] {
        let head = encoded(r#"{"format":1,"revision":7,"watermark":70,"stamp":1}"#);
        cluster.call("kv/put", json!({ "key": encoded("/test/@head"), "value": head }));
        let mut store = Etcd::open(&config, &leadership).unwrap();
        assert_eq!(store.reader().snapshot(|snapshot| snapshot.format()), Ok(Ok(1)));
        commit(&mut store, (0..keys).map(|key| put(key.to_string(), ""))).unwrap();
        assert_eq!(store.reader().snapshot(|snapshot| snapshot.format()), Ok(Ok(2)));
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_snapshot_outlives_compaction_only_if_nothing_has_changed() {
    let cluster = Cluster::start(1, &[]);
    let (_leadership, mut store) = lead(&cluster.config());
    commit(&mut store, [put("a", "old")]).unwrap();
    let outcome = store.reader().snapshot(|snapshot| {
        cluster.compact();
        assert_eq!(snapshot.get(b"a"), Ok(Some("old".into())));
        commit(&mut store, [put("a", "new")]).unwrap();
        assert_eq!(snapshot.get(b"a"), Ok(Some("old".into())));
        cluster.compact();
        assert_eq!(store.get(b"a"), Ok(Some("new".into())));
        snapshot.get(b"a")
    });
    assert!(matches!(outcome, Ok(Err(StoreError::Unavailable(why))) if why.contains("compacted")));
}

#[test]
#[ignore = "needs etcd"]
fn a_newer_or_damaged_store_is_left_as_it_is() {
    let cluster = Cluster::start(1, &[]);
    let config = cluster.config();
    let leadership = win(&config, "test");
    let refusal = |head: &str| {
        cluster.call("kv/put", json!({ "key": encoded("/test/@head"), "value": encoded(head) }));
        let before = cluster.revision();
        let error = Etcd::open(&config, &leadership).unwrap_err();
        assert_eq!(EtcdReader::new(&config).unwrap().snapshot(|_| ()), Err(error.clone()));
        assert_eq!(cluster.revision(), before);
        error
    };
    assert!(matches!(refusal(r#"{"format":99}"#), StoreError::Newer { found: 99, .. }));
    assert!(matches!(refusal("junk"), StoreError::Damaged(what) if what.contains("/test/@head")));
}

#[test]
#[ignore = "needs etcd"]
fn stores_with_nested_prefixes_stay_apart() {
    let _cluster = Cluster::start(1, &[]);
    let prefixes = ["a", "a/data", "ab"];
    let mut stores =
        prefixes.map(|prefix| lead(&with_long_lease(&format!("etcd://{}/{prefix}", address(0)))));
    for ((_, store), prefix) in stores.iter_mut().zip(prefixes) {
        commit(store, [put("key", prefix)]).unwrap();
    }
    for ((_, store), prefix) in stores.iter().zip(prefixes) {
        assert_eq!(everything(store), [("key".into(), prefix.into())]);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_short_scan_of_a_long_range_does_little_work() {
    let keys: u64 =
        std::env::var("GANGER_TEST_KEYS").map_or(30_000, |count| count.parse().unwrap());
    let key = |number: u64| [b"j".as_slice(), &number.to_be_bytes()].concat();
    let cluster = Cluster::start(1, &[]);
    let (_leadership, mut store) = lead(&cluster.config());
    for from in (0..keys).step_by(5000) {
        commit(&mut store, (from..keys).take(5000).map(|number| put(key(number), ""))).unwrap();
    }

    let relay = Relay::start();
    for (order, first) in [(Order::Descending, keys - 1), (Order::Ascending, 0)] {
        let reader = EtcdReader::new(&relay.config()).unwrap();
        let scan = || {
            let started = Instant::now();
            let page =
                reader.snapshot(|snapshot| snapshot.scan(b"j", b"k", order, 16)).unwrap().unwrap();
            assert_eq!((page.len(), &page[0].0), (16, &key(first)));
            let traffic = relay.take_traffic();
            println!("{order:?}: {:?}, {traffic:?}", started.elapsed());
            traffic
        };
        let cold = scan();
        let warm = scan();
        assert!(cold.keys_sorted <= 512 && cold.keys_counted <= 3 * keys as usize, "{cold:?}");
        assert!(cold.requests <= 80, "{cold:?}");
        assert!(warm.requests <= 6 && warm.keys_counted <= 4200, "{warm:?}");
    }
}
