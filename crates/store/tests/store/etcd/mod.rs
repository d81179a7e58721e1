//! The store on a real etcd: the one on `PATH`.

mod batches;
mod cluster;
mod compaction;
mod config;
mod election;
mod limits;
mod logging;
mod members;
mod relay;
mod security;

use std::{
    thread,
    time::{Duration, Instant},
};

use ganger_store::{Election, Etcd, EtcdConfig, Leadership};

pub use self::cluster::Cluster;

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

fn win(config: &EtcdConfig, identity: &str) -> Leadership {
    let deadline = Instant::now() + Duration::from_secs(60);
    let election = Election::new(config, identity).unwrap();
    election.campaign(|| Instant::now() > deadline).unwrap().expect("a win in time")
}

pub fn lead(config: &EtcdConfig) -> (Leadership, Etcd) {
    let leadership = win(config, "test");
    let store = Etcd::open(config, &leadership).unwrap();
    (leadership, store)
}
