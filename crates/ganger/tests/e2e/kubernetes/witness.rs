//! A web server that pods call, so that a test knows what really ran, and decides when it ends.

use std::{
    collections::BTreeSet,
    env,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use crate::harness::wait_until;

pub struct Witness {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    notes: Vec<String>,
    released: BTreeSet<String>,
    is_closed: bool,
}

impl Witness {
    pub fn new() -> Self {
        let host =
            env::var("GANGER_TEST_ADDRESS").expect("GANGER_TEST_ADDRESS: where pods reach us");
        let listener = TcpListener::bind((host, 0)).unwrap();
        let witness = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::clone(&witness.state);
        thread::spawn(move || {
            let calls = listener.incoming().flatten();
            for call in calls.take_while(|_| !state.lock().unwrap().is_closed) {
                let state = Arc::clone(&state);
                thread::spawn(move || answer(call, &state));
            }
        });
        witness
    }

    /// A script that may call `note WORD` and `hold NAME`. It ends on SIGTERM, even as process 1.
    pub fn script(&self, body: &str) -> String {
        let get = format!("wget -qO- http://{}", self.address);
        format!(
            "trap 'exit 143' TERM; note() {{ {get}/note/$1; }}; \
             hold() {{ until {get}/hold/$1 2>/dev/null; do sleep 0.2; done; }}; {body}"
        )
    }

    /// In sorted order.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.state.lock().unwrap().notes.clone();
        notes.sort();
        notes
    }

    #[track_caller]
    pub fn wait_for_notes(&self, count: usize) {
        wait_until(&format!("{count} notes"), || self.notes().len() >= count);
    }

    pub fn release(&self, name: &str) {
        self.state.lock().unwrap().released.insert(name.to_owned());
    }
}

fn answer(mut call: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&call).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let mut state = state.lock().unwrap();
    state.notes.extend(path.strip_prefix("/note/").map(str::to_owned));
    let is_held = path.strip_prefix("/hold/").is_some_and(|name| !state.released.contains(name));
    let _ =
        write!(call, "HTTP/1.0 {} -\r\nContent-Length: 0\r\n\r\n", if is_held { 503 } else { 200 });
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_closed = true;
        let _ = TcpStream::connect(self.address);
    }
}
