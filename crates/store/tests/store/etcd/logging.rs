//! What the store says of itself in the log.

use std::{
    fs::{self, File},
    io::{self, Write},
    thread,
};

use tracing::Level;

use super::{
    Cluster,
    cluster::{address, encoded, with_long_lease},
    lead,
    security::{enable_auth, login},
};
use crate::{commit, put};

/// Runs `work`, and returns all that this thread has logged meanwhile. The subscriber is global,
/// since a scoped one misses the call sites that other tests reach first.
fn log_of(work: impl FnOnce()) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    let file = File::create(log.path()).unwrap();
    let this_thread = thread::current().id();
    let writer = move || -> Box<dyn Write> {
        if thread::current().id() == this_thread {
            Box::new(file.try_clone().unwrap())
        } else {
            Box::new(io::sink())
        }
    };
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::TRACE).with_writer(writer);
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();
    work();
    fs::read_to_string(log.path()).unwrap()
}

#[test]
#[ignore = "needs etcd"]
fn the_log_explains_an_election_and_a_dead_member_and_holds_no_secret() {
    let cluster = Cluster::start(1, &[]);
    enable_auth(&cluster);
    let dead = address(1);
    let mut config = with_long_lease(&format!("etcd://{dead},{}/test", address(0)));
    config.login = login("sesame");

    let log = log_of(|| {
        let (_leadership, mut store) = lead(&config);
        commit(&mut store, [put("key", "sesame")]).unwrap();
    });
    println!("{log}");
    let has_line =
        |parts: &[&str]| log.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(has_line(&["election", "kv/range", "cannot serve", &dead]));
    assert!(has_line(&["election", "won", "term="]));
    assert!(has_line(&["kv/txn", "answered", "elapsed="]));
    assert!(!log.contains("sesame") && !log.contains(&encoded("sesame")));
}
