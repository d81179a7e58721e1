//! An etcd of one member, in a network of the test's own, where any port is free.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use rustix::{
    process::Signal,
    thread::{UnshareFlags, unshare_unsafe},
};
use serde_json::json;
use tempfile::TempDir;

use super::{Running, wait_until};

/// Moves this thread, and all that it starts, to a network with nothing but loopback.
#[allow(unsafe_code)]
pub fn enter_own_network() {
    // SAFETY: only unsharing the table of file descriptors can do harm.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }.expect("a namespace, which needs root");
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
}

pub struct LoneEtcd {
    process: Running,
    _data: TempDir,
}

impl LoneEtcd {
    /// The option that names a store in it.
    pub const STORE: &str = "--store etcd://127.0.0.1/test";

    pub fn start() -> Self {
        Self::with("")
    }

    pub fn with(flags: &str) -> Self {
        enter_own_network();
        let data = tempfile::tempdir().unwrap();
        let mut etcd = Command::new("setpriv");
        etcd.args(["--pdeathsig", "KILL", "etcd"]).args(flags.split_whitespace());
        let mut process = Running::start(etcd.current_dir(&data));
        wait_until("etcd to serve", || {
            assert!(process.is_running(), "etcd ended:\n{}", process.output());
            call("GET /health", "").is_ok_and(|reply| reply.contains("\"true\""))
        });
        Self { process, _data: data }
    }

    /// Lets in only `root`, with this password.
    pub fn require_password(&self, password: &str) {
        for (path, body) in [
            ("user/add", json!({"name": "root", "password": password})),
            ("role/add", json!({"name": "root"})),
            ("user/grant", json!({"user": "root", "role": "root"})),
            ("enable", json!({})),
        ] {
            let reply = call(&format!("POST /v3/auth/{path}"), &body.to_string()).unwrap();
            assert!(reply.contains("200 OK"), "{reply}");
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }
}

fn call(request: &str, body: &str) -> std::io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect("127.0.0.1:2379")?, String::new());
    write!(stream, "{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}
