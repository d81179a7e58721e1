//! Who compacts etcd's history, and when.

use std::time::{Duration, Instant};

use ganger_store::{Compaction, Etcd, EtcdConfig, Read, StoreError};
use serde_json::json;

use super::{
    Cluster,
    cluster::{address, encoded, with_long_lease},
    lead,
    security::{enable_auth, login},
    wait_until,
};
use crate::{commit, put};

const RETENTION: Duration = Duration::from_secs(1);

fn with_short_retention(mut config: EtcdConfig, compaction: Compaction) -> EtcdConfig {
    config.compaction = compaction;
    config.retention = RETENTION;
    config
}

/// Overwrites a value, and runs `meanwhile` with a test of whether etcd still has the old one.
fn after_overwriting(store: &mut Etcd, meanwhile: impl FnOnce(&mut dyn FnMut() -> bool)) {
    commit(store, [put("a", "old")]).unwrap();
    let outcome = store.reader().snapshot(|snapshot| {
        commit(store, [put("a", "new")]).unwrap();
        meanwhile(&mut || match snapshot.get(b"a") {
            Ok(value) => value == Some("old".into()),
            Err(StoreError::Unavailable(why)) if why.contains("compacted") => false,
            Err(error) => panic!("{error}"),
        });
    });
    outcome.unwrap();
    assert_eq!(store.get(b"a"), Ok(Some("new".into())));
}

#[track_caller]
fn assert_compacted(config: &EtcdConfig) {
    let (_leadership, mut store) = lead(config);
    let began = Instant::now();
    after_overwriting(&mut store, |is_kept| wait_until("history is compacted", || !is_kept()));
    assert!(began.elapsed() >= RETENTION, "history went too soon");
}

#[track_caller]
fn assert_left_alone(config: &EtcdConfig) {
    let (_leadership, mut store) = lead(config);
    after_overwriting(&mut store, |is_kept| {
        let began = Instant::now();
        wait_until("a compaction is long overdue", || {
            assert!(is_kept(), "history was compacted");
            began.elapsed() > 3 * RETENTION
        });
    });
}

#[test]
#[ignore = "needs etcd"]
fn an_etcd_with_nothing_but_stores_is_compacted_unless_that_is_forbidden() {
    let cluster = Cluster::start(1, &[]);
    for prefix in ["a", "test/nested", "z"] {
        let (_leadership, mut other) =
            lead(&with_long_lease(&format!("etcd://{}/{prefix}", address(0))));
        commit(&mut other, [put("key", "")]).unwrap();
    }
    assert_left_alone(&with_short_retention(cluster.config(), Compaction::Never));
    assert_compacted(&with_short_retention(cluster.config(), Compaction::default()));
}

#[test]
#[ignore = "needs etcd"]
fn a_shared_etcd_is_compacted_only_on_request() {
    let cluster = Cluster::start(1, &[]);
    for foreign in ["/registry/pods", "/test/notes", "/users/@ann"] {
        let key = json!({ "key": encoded(foreign) });
        cluster.call("kv/put", key.clone());
        assert_left_alone(&with_short_retention(cluster.config(), Compaction::default()));
        cluster.call("kv/deleterange", key);
    }
    cluster.call("kv/put", json!({ "key": encoded("/registry/pods") }));
    assert_compacted(&with_short_retention(cluster.config(), Compaction::Always));
}

#[test]
#[ignore = "needs etcd"]
fn a_user_who_cannot_see_other_keys_compacts_only_on_request() {
    let cluster = Cluster::start(1, &[]);
    enable_auth(&cluster);
    let mut config = cluster.config();
    config.login = login("sesame");
    assert_left_alone(&with_short_retention(config.clone(), Compaction::default()));
    assert_compacted(&with_short_retention(config, Compaction::Always));
}
