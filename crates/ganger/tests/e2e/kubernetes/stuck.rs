//! Pods that are stuck put little load on the API server.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    relay::{Mode, Relay},
    rig::{Namespace, Rig, wait_long},
};
use crate::manifests::{role, volcano};

/// Counts the requests of one sort, and bounds from above the time that they have taken. A slow
/// machine only makes that longer.
struct Requests {
    path: &'static str,
    count: usize,
    /// A moment before the first of them.
    since: Instant,
    /// How long it took until there were `awaited` of them.
    took: Option<Duration>,
    awaited: usize,
}

impl Requests {
    fn awaiting(awaited: usize, path: &'static str) -> Self {
        Self { path, count: 0, since: Instant::now(), took: None, awaited }
    }

    fn add(&mut self, requests: &[String], taken_at: Instant) {
        self.count += requests.iter().filter(|request| request.contains(self.path)).count();
        if self.count == 0 {
            self.since = taken_at;
        } else if self.count >= self.awaited {
            self.took.get_or_insert(self.since.elapsed());
        }
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn calls_about_pods_that_cannot_start_or_be_read_back_off() {
    let relay = Relay::new();
    let config = tempfile::NamedTempFile::new().unwrap();
    relay.write_kubeconfig(config.path());
    relay.set(Mode::NoLogs);
    let g = Rig::with(Namespace::shared(), config.path().to_str().unwrap(), "");

    let mut unmountable = role("t", 16, "true");
    unmountable["minAvailable"] = 1.into();
    let pod = &mut unmountable["template"]["spec"];
    pod["volumes"] = json!([{"name": "v", "configMap": {"name": "missing"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "v", "mountPath": "/v"}]);
    let mut events = Requests::awaiting(16, "/events?");
    let mut logs = Requests::awaiting(5, "/log?");
    g.submit(&volcano(json!({"tasks": [unmountable]})).to_string());
    g.start("hold never", json!({}));

    wait_long("the requests", || {
        let now = Instant::now();
        let requests = relay.take_requests();
        events.add(&requests, now);
        logs.add(&requests, now);
        events.took.is_some() && logs.took.is_some()
    });
    // Ten look-ups may come at once, and then two a second.
    assert!(events.took >= Some(Duration::from_secs(3)), "{:?}", events.took);
    // The delays are at least three quarters of 1s, 2s, 4s and 8s.
    assert!(logs.took >= Some(Duration::from_secs(11)), "{:?}", logs.took);
    relay.set(Mode::Open);
}
