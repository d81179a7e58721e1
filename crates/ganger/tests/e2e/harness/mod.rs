//! A private Ganger for each test, and the means to wait for it.

mod cluster;
mod command;
mod empty_cluster;
mod http;
mod jobs;
mod lone_etcd;
mod podman;
mod process;
mod remote;
mod sandbox;
mod terminal;
mod workstation;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use command::{Finished, Running};
pub use jobs::assert_reason;
pub use lone_etcd::{LoneEtcd, enter_own_network};
pub use podman::Podman;
pub use process::Process;
pub use remote::User;
pub use sandbox::Sandbox;
pub use terminal::Terminal;
pub use workstation::Workstation;

/// Only a failing test ever waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + TIMEOUT;
    let mut pause = Duration::from_millis(1);
    loop {
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(probe) {
        Some(found) => found,
        None => panic!("gave up waiting for {what}"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}
