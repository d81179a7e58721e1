//! Stands between Ganger and the API server, to make that fail in chosen ways.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;

use crate::harness::Running;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub enum Mode {
    #[default]
    Open,
    Down,
    /// Every other request is answered with 429.
    Throttled,
    /// Every watch is told that its version has expired.
    Expired,
    /// Every request for a log fails, as it does when a kubelet cannot be reached.
    NoLogs,
    Closed,
}

#[derive(Default)]
struct State {
    mode: Mode,
    clients: Vec<TcpStream>,
    requests: usize,
    /// The first line of each.
    lines: Vec<String>,
    turned_away: usize,
}

pub struct Relay {
    port: u16,
    state: Arc<Mutex<State>>,
    /// It takes off TLS and adds the credentials.
    _proxy: Running,
}

impl Relay {
    pub fn new() -> Self {
        let proxy = Running::start(Command::new("kubectl").args(["proxy", "--port=0"]));
        proxy.wait_for_output("\n");
        let upstream = proxy.output().trim().rsplit(' ').next().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            state: Arc::default(),
            _proxy: proxy,
        };
        let state = Arc::clone(&relay.state);
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| state.lock().unwrap().mode != Mode::Closed) {
                let (state, upstream) = (Arc::clone(&state), upstream.clone());
                thread::spawn(move || {
                    (carry(&client, &upstream, &state), client.shutdown(Shutdown::Both))
                });
            }
        });
        relay
    }

    pub fn write_kubeconfig(&self, path: &Path) {
        let config = json!({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{}", self.port)}}],
            "users": [{"name": "u", "user": {}}],
        });
        std::fs::write(path, config.to_string()).unwrap();
    }

    /// Also cuts every connection.
    pub fn set(&self, mode: Mode) {
        let mut state = self.state.lock().unwrap();
        (state.mode, state.turned_away) = (mode, 0);
        for client in state.clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().lines)
    }

    pub fn turned_away(&self) -> usize {
        self.state.lock().unwrap().turned_away
    }
}

fn carry(mut client: &TcpStream, upstream: &str, state: &Mutex<State>) -> io::Result<()> {
    state.lock().unwrap().clients.push(client.try_clone()?);
    let mut server = TcpStream::connect(upstream)?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
    let mut chunk = [0; 1 << 16];
    let outcome = loop {
        let length = client.read(&mut chunk).unwrap_or(0);
        let line =
            String::from_utf8_lossy(&chunk[..length]).lines().next().unwrap_or_default().to_owned();
        let (mut state, is_request) = (state.lock().unwrap(), line.ends_with("HTTP/1.1"));
        state.requests += usize::from(is_request);
        state.lines.extend(is_request.then(|| line.clone()));
        let status = |code| json!({"kind": "Status", "status": "Failure", "code": code, "message": "no", "reason": "No"});
        let (code, body) = match state.mode {
            _ if length == 0 => break Ok(()),
            Mode::Down | Mode::Closed => {
                state.turned_away += 1;
                break Ok(());
            }
            Mode::Throttled if is_request && state.requests % 2 == 0 => (429, status(429)),
            Mode::NoLogs if line.contains("/log?") => (500, status(500)),
            Mode::Expired if line.contains("watch=true") => {
                (200, json!({"type": "ERROR", "object": status(410)}))
            }
            _ => {
                drop(state);
                server.write_all(&chunk[..length])?;
                continue;
            }
        };
        state.turned_away += 1;
        break writeln!(client, "HTTP/1.1 {code} -\r\nConnection: close\r\n\r\n{body}");
    };
    server.shutdown(Shutdown::Both).and(outcome)
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set(Mode::Closed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
