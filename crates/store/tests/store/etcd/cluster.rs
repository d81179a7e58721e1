//! Members of etcd, in a network of the test's own.

use std::{
    fs::{self, File},
    process::{Child, Command},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use ganger_store::EtcdConfig;
use rustix::{
    process::{Pid, Signal, kill_process},
    thread::{UnshareFlags, unshare_unsafe},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::wait_until;

/// Moves this thread, and all that it starts, to a network with nothing but loopback.
#[allow(unsafe_code)]
fn isolate() {
    // SAFETY: only unsharing the table of file descriptors can do harm.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("a network namespace, which needs root");
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
}

pub fn address(member: usize) -> String {
    format!("127.0.0.1:{}", 2379 + 10 * member)
}

fn peer_url(member: usize) -> String {
    format!("http://127.0.0.1:{}", 2380 + 10 * member)
}

/// A request as an operator would send it.
pub fn post(member: usize, path: &str, body: &[u8]) -> Option<(u16, Vec<u8>)> {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = config.timeout_global(Some(Duration::from_secs(10))).build().new_agent();
    let mut response = agent.post(format!("http://{}{path}", address(member))).send(body).ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_vec().ok()?))
}

fn try_call(member: usize, method: &str, request: &Value) -> Option<Value> {
    let (status, body) = post(member, &format!("/v3/{method}"), request.to_string().as_bytes())?;
    (status == 200).then(|| serde_json::from_slice(&body).unwrap())
}

pub fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// A running etcd, whose members are killed when this is dropped.
pub struct Cluster {
    members: Vec<Child>,
    size: usize,
    pub flags: Vec<String>,
    dir: TempDir,
}

impl Cluster {
    /// Each member serves plain HTTP at its [`address`], unless `flags` say otherwise.
    pub fn start(size: usize, flags: &[&str]) -> Self {
        isolate();
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut cluster = Self { members: vec![], size, flags, dir: tempfile::tempdir().unwrap() };
        cluster.members = (0..size).map(|member| cluster.spawn(member)).collect();
        for member in 0..size {
            cluster.wait_for(member);
        }
        cluster
    }

    fn spawn(&self, member: usize) -> Child {
        let peers: Vec<_> = (0..self.size).map(|n| format!("m{n}={}", peer_url(n))).collect();
        let log = self.dir.path().join(format!("m{member}.log"));
        let client_url = format!("http://{}", address(member));
        Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "etcd", "--name", &format!("m{member}")])
            .args(["--initial-cluster", &peers.join(",")])
            .args(["--listen-peer-urls", &peer_url(member)])
            .args(["--initial-advertise-peer-urls", &peer_url(member)])
            .args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url])
            .args(&self.flags)
            .current_dir(&self.dir)
            .stderr(File::options().create(true).append(true).open(log).unwrap())
            .spawn()
            .unwrap()
    }

    pub fn wait_for(&mut self, member: usize) {
        wait_until("etcd serves", || {
            if let Some(status) = self.members[member].try_wait().unwrap() {
                let log = fs::read_to_string(self.dir.path().join(format!("m{member}.log")));
                panic!("etcd ended with {status}: {}", log.unwrap());
            }
            try_call(member, "auth/role/list", &json!({})).is_some()
        });
    }

    pub fn config(&self) -> EtcdConfig {
        self.config_of(0..self.size)
    }

    pub fn config_of(&self, members: impl IntoIterator<Item = usize>) -> EtcdConfig {
        let members: Vec<_> = members.into_iter().map(address).collect();
        with_long_lease(&format!("etcd://{}/test", members.join(",")))
    }

    pub fn call(&self, method: &str, request: Value) -> Value {
        try_call(0, method, &request).unwrap_or_else(|| panic!("etcd refuses {method}"))
    }

    pub fn count(&self, prefix: &str) -> usize {
        let range = json!({
            "key": encoded(prefix), "range_end": encoded(&format!("{prefix}~")), "count_only": true
        });
        self.call("kv/range", range)["count"].as_str().map_or(0, |count| count.parse().unwrap())
    }

    /// etcd's revision, which rises with every change.
    pub fn revision(&self) -> String {
        let reply = self.call("kv/range", json!({ "key": encoded("any") }));
        reply["header"]["revision"].as_str().unwrap().to_owned()
    }

    pub fn compact(&self) {
        let put = self.call("kv/put", json!({ "key": encoded("/someone else's") }));
        let revision = &put["header"]["revision"];
        self.call("kv/compaction", json!({ "revision": revision, "physical": true }));
    }

    /// The member that leads etcd itself.
    pub fn leader(&self) -> usize {
        let mut leader = None;
        wait_until("etcd has a leader", || {
            leader = (0..self.size).find(|member| {
                let status = try_call(*member, "maintenance/status", &json!({}));
                status.is_some_and(|status| status["leader"] == status["header"]["member_id"])
            });
            leader.is_some()
        });
        leader.unwrap()
    }

    pub fn signal(&self, member: usize, signal: Signal) {
        kill_process(Pid::from_child(&self.members[member]), signal).unwrap();
    }

    pub fn kill(&mut self, member: usize) {
        self.members[member].kill().unwrap();
        self.members[member].wait().unwrap();
    }

    pub fn restart(&mut self, member: usize) {
        self.members[member] = self.spawn(member);
        self.wait_for(member);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for member in 0..self.members.len() {
            self.kill(member);
        }
    }
}

/// Settings with a lease that a busy machine does not lose.
pub fn with_long_lease(url: &str) -> EtcdConfig {
    let mut config: EtcdConfig = url.parse().unwrap();
    config.lease_ttl = Duration::from_secs(120);
    config
}
