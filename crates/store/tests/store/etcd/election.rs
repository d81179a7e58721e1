//! There is one leader at a time, and the one before it can write nothing.

use std::{
    cell::Cell,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use ganger_store::{Batch, Election, Etcd, Revision, Store, StoreError};
use serde_json::json;

use super::{Cluster, cluster::encoded, lead, relay::Relay, win};
use crate::{commit, everything, put};

#[test]
#[ignore = "needs etcd"]
fn the_second_campaigner_leads_when_the_first_resigns() {
    let cluster = Cluster::start(1, &[]);
    let config = cluster.config();
    let follower = Election::new(&config, "second").unwrap();
    assert_eq!(follower.leader(), Ok(None));
    let first = win(&config, "first");
    let (tell, told) = mpsc::channel();
    first.on_loss(move || tell.send(()).unwrap());

    let polls = Cell::new(0);
    assert!(follower.campaign(|| polls.replace(polls.get() + 1) == 3).unwrap().is_none());
    assert_eq!(follower.leader(), Ok(Some("first".into())));

    // The lease would outlast the campaign.
    let second = thread::spawn(move || win(&config, "second"));
    drop(first);
    let second = second.join().unwrap();
    assert!(second.is_held());
    assert_eq!(follower.leader(), Ok(Some("second".into())));
    assert!(told.recv().is_err(), "resigning is no loss");
}

#[test]
#[ignore = "needs etcd"]
fn a_leader_that_is_cut_off_knows_it_first_and_is_fenced() {
    let cluster = Cluster::start(1, &[]);
    let relay = Relay::start();
    let mut config = relay.config();
    config.lease_ttl = Duration::from_secs(5);
    let (old_leadership, mut old) = lead(&config);
    let (tell, told) = mpsc::channel();
    old_leadership.on_loss(move || tell.send(()).unwrap());
    let fence = commit(&mut old, [put("a", "old")]).unwrap();

    let rival = Election::new(&cluster.config(), "new").unwrap();
    let started = Instant::now();
    let outlasted = rival.campaign(|| started.elapsed() > config.lease_ttl * 3 / 2).unwrap();
    assert!(outlasted.is_none() && old_leadership.is_held(), "the lease is renewed");

    relay.break_now();
    let cut_at = Instant::now();
    let new_leadership = win(&cluster.config(), "new");
    println!("failover took {:?}", cut_at.elapsed());
    assert!(!old_leadership.is_held());
    told.recv_timeout(Duration::from_secs(60)).unwrap();

    // The new leader has not written yet, so the fence and the head are still right.
    relay.mend();
    let before = cluster.revision();
    let ops = (0..1000).map(|n| put(n.to_string(), "")).collect();
    assert_eq!(old.commit(&Batch { fence, ops, watermark: 0 }), Err(StoreError::Fenced));
    assert_eq!(old.commit(&Batch { fence, ..Batch::default() }), Err(StoreError::Fenced));
    assert_eq!(old.revision(), Err(StoreError::Fenced));
    assert_eq!(Etcd::open(&config, &old_leadership).err(), Some(StoreError::Fenced));
    drop(old_leadership);
    assert_eq!(cluster.revision(), before);

    let mut new = Etcd::open(&cluster.config(), &new_leadership).unwrap();
    assert_eq!(commit(&mut new, []), Ok(Revision(2)));
    assert_eq!(everything(&new), [("a".into(), "old".into())]);
}

#[test]
#[ignore = "needs etcd"]
fn deleting_the_leader_key_ends_the_term_even_for_the_same_identity() {
    let cluster = Cluster::start(1, &[]);
    let (leadership, mut old) = lead(&cluster.config());
    cluster.call("kv/deleterange", json!({ "key": encoded("/test/@leader") }));
    let _again = win(&cluster.config(), "test");
    assert_eq!(old.commit(&Batch::default()), Err(StoreError::Fenced));
    super::wait_until("the loss is noticed", || !leadership.is_held());
    let (tell, told) = mpsc::channel();
    leadership.on_loss(move || tell.send(()).unwrap());
    assert_eq!(told.try_recv(), Ok(()));
}
