//! Members of etcd that die or freeze.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use ganger_store::{Batch, Election, Read, Revision, Store, StoreError};
use rustix::process::Signal;

use super::{Cluster, lead, wait_until};
use crate::{commit, everything, put};

/// Every fourth batch needs a log.
fn keys_of(batch: u64) -> impl Iterator<Item = String> {
    (0..if batch % 4 == 3 { 300 } else { 2 }).map(move |n| format!("{batch:06}/{n:03}"))
}

/// Injects a fault into etcd's own leader, which is also the member in use, while commits go on.
fn under_load(inject_fault: impl Fn(&mut Cluster, usize), recover: impl Fn(&mut Cluster, usize)) {
    let mut cluster = Cluster::start(3, &[]);
    let victim = cluster.leader();
    let mut config = cluster.config_of((0..3).map(|n| (victim + n) % 3));
    config.lease_ttl = Duration::from_secs(15);
    let (leadership, mut store) = lead(&config);
    let shared = Arc::new((AtomicU64::new(0), AtomicBool::new(false)));
    let (done, stop) = &*shared;
    let writer = thread::spawn({
        let shared = Arc::clone(&shared);
        move || {
            let (done, stop) = &*shared;
            let mut slowest = Duration::ZERO;
            while !stop.load(SeqCst) {
                let number = done.load(SeqCst);
                let started = Instant::now();
                let ops = keys_of(number).map(|key| put(key, "")).collect();
                let batch = Batch { fence: Revision(number), ops, watermark: 0 };
                assert_eq!(store.commit(&batch), Ok(Revision(number + 1)));
                slowest = slowest.max(started.elapsed());
                done.store(number + 1, SeqCst);
            }
            println!("the slowest commit took {slowest:?}");
            store
        }
    });
    let go_on = || {
        let goal = done.load(SeqCst) + 40;
        wait_until("commits go on", || done.load(SeqCst) >= goal || writer.is_finished());
    };
    go_on();
    inject_fault(&mut cluster, victim);
    go_on();
    recover(&mut cluster, victim);
    go_on();
    stop.store(true, SeqCst);

    let store = writer.join().unwrap();
    let batches = done.load(SeqCst);
    assert_eq!(store.revision(), Ok(Revision(batches)));
    let keys = everything(&store).into_iter().map(|(key, _)| key);
    assert!(keys.eq((0..batches).flat_map(keys_of).map(String::into_bytes)));
    assert!(leadership.is_held());
}

#[test]
#[ignore = "needs etcd"]
fn a_killed_member_costs_no_commit() {
    under_load(Cluster::kill, Cluster::restart);
}

#[test]
#[ignore = "needs etcd"]
fn a_paused_member_costs_no_commit() {
    under_load(
        |cluster, member| cluster.signal(member, Signal::STOP),
        |cluster, member| {
            cluster.signal(member, Signal::CONT);
            cluster.wait_for(member);
        },
    );
}

#[test]
#[ignore = "needs etcd"]
fn without_a_quorum_calls_end_and_later_work_again() {
    let mut cluster = Cluster::start(3, &[]);
    let config = cluster.config();
    let (_leadership, mut store) = lead(&config);
    let fence = commit(&mut store, [put("a", "1")]).unwrap();
    cluster.kill(1);
    cluster.signal(2, Signal::STOP);
    let failed = store.commit(&Batch { fence, ops: vec![put("a", "2")], watermark: 0 });
    let Err(StoreError::Unavailable(why)) = failed else { panic!("{failed:?}") };
    assert!(
        why.contains("2379: etcdserver: no leader") && why.contains("2399: no answer"),
        "{why}"
    );
    assert!(Election::new(&config, "late").unwrap().campaign(|| false).is_err());

    cluster.signal(2, Signal::CONT);
    cluster.restart(1);
    let Revision(revision) = store.revision().unwrap();
    assert_eq!(store.get(b"a"), Ok(Some(revision.to_string().into())));
    commit(&mut store, []).unwrap();
}
