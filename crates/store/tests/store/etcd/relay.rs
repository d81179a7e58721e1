//! Stands between a store and etcd's first member, to break the line at a chosen write.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use ganger_store::{Compaction, EtcdConfig};
use serde_json::Value;

use super::cluster::{post, with_long_lease};

/// Which half of an exchange is lost when the line breaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Request,
    Reply,
}

/// The work that the requests so far have asked of etcd.
#[derive(Debug, Default, Clone, Copy)]
pub struct Traffic {
    pub requests: usize,
    /// The keys in all ranges that were asked for, each of which etcd visits.
    pub keys_counted: usize,
    /// The keys in ranges that etcd had to load and sort.
    pub keys_sorted: usize,
}

#[derive(Default)]
struct State {
    /// How many writes pass before the line breaks, and how.
    plan: Option<(usize, Loss)>,
    is_broken: bool,
    denies_status: bool,
    held: Option<Vec<u8>>,
    traffic: Traffic,
}

/// A proxy for etcd's first member, which counts requests and can lose them.
pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::downgrade(&relay.state);
        thread::spawn(move || {
            while let (Ok((stream, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                thread::spawn(move || {
                    let mut stream = BufReader::new(stream);
                    while pass_on(&mut stream, &state).is_some() {}
                });
            }
        });
        relay
    }

    /// Settings for a store behind the relay. It has no compactor, whose requests would be counted
    /// too.
    pub fn config(&self) -> EtcdConfig {
        let mut config = with_long_lease(&format!("etcd://{}/test", self.address));
        config.compaction = Compaction::Never;
        config
    }

    pub fn break_after(&self, writes: usize, loss: Loss) {
        self.state.lock().unwrap().plan = Some((writes, loss));
    }

    /// Refuses requests for the status, as etcd 3.6.0 to 3.6.5 do to all but root.
    pub fn deny_status(&self) {
        self.state.lock().unwrap().denies_status = true;
    }

    pub fn break_now(&self) {
        self.state.lock().unwrap().is_broken = true;
    }

    /// Mends the line, and returns whether it was broken.
    pub fn mend(&self) -> bool {
        let mut state = self.state.lock().unwrap();
        state.plan = None;
        std::mem::take(&mut state.is_broken)
    }

    /// Sends the write at which the line broke, as a member does that wakes from a pause.
    pub fn deliver_late(&self) {
        let held = self.state.lock().unwrap().held.take().unwrap();
        assert_eq!(post(0, "/v3/kv/txn", &held).unwrap().0, 200);
    }

    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.state.lock().unwrap().traffic)
    }
}

fn pass_on(stream: &mut BufReader<TcpStream>, state: &Mutex<State>) -> Option<()> {
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split(' ').nth(1)?;
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap_or("0").parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    let text = str::from_utf8(&body).ok()?;

    let mut state = state.lock().unwrap();
    if state.is_broken {
        return None;
    }
    state.traffic.requests += 1;
    if text.contains("\"request_put\"") {
        match &mut state.plan {
            Some((0, loss)) => {
                if *loss == Loss::Reply {
                    post(0, path, &body);
                }
                state.is_broken = true;
                state.held = Some(body);
                return None;
            }
            Some((writes, _)) => *writes -= 1,
            None => {}
        }
    }
    let (status, reply) = if state.denies_status && path.ends_with("maintenance/status") {
        (403, br#"{"code":7,"message":"etcdserver: permission denied"}"#.to_vec())
    } else {
        post(0, path, &body)?
    };
    let json: Value = serde_json::from_slice(&reply).unwrap_or_default();
    let count = json["count"].as_str().map_or(0, |count| count.parse().unwrap());
    state.traffic.keys_counted += count;
    state.traffic.keys_sorted += if text.contains("\"DESCEND\"") { count } else { 0 };
    let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n", reply.len());
    stream.get_mut().write_all(&[head.as_bytes(), &reply].concat()).ok()
}
