//! A web server that keeps what is posted to it.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::harness::wait_for;

#[derive(Debug, Clone)]
pub struct Post {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
}

struct State {
    /// `None` once it is closed.
    status: Option<u16>,
    accepted: Vec<Post>,
}

impl Receiver {
    pub fn new(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { status: Some(status), accepted: Vec::new() }));
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for mut call in listener.incoming().flatten() {
                let (post, mut state) = (read(&call), shared.lock().unwrap());
                let Some(status) = state.status else { return };
                state.accepted.extend(post.filter(|_| status == 200));
                let _ = write!(call, "HTTP/1.1 {status} -\r\nContent-Length: 0\r\n\r\n");
            }
        });
        Self { url, state }
    }

    /// For calls that are made from now on.
    pub fn answer_with(&self, status: u16) {
        // Calls are answered in turn, so this one's answer comes after those of all earlier ones.
        let mut call = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        call.write_all(b"\r\n").unwrap();
        call.read_to_end(&mut Vec::new()).unwrap();
        self.state.lock().unwrap().status = Some(status);
    }

    #[track_caller]
    pub fn accepted(&self, count: usize) -> Vec<Post> {
        wait_for("posts", || {
            Some(self.state.lock().unwrap().accepted.clone()).filter(|posts| posts.len() >= count)
        })
    }
}

fn read(call: &TcpStream) -> Option<Post> {
    let mut reader = BufReader::new(call);
    let head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let pair = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: BTreeMap<_, _> = head.filter_map(pair).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Post { headers, body: String::from_utf8(body).ok()? })
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.state.lock().unwrap().status = None;
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}
