//! The client as another program would use it, against a server that follows a script.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    os::unix::net::UnixStream,
    sync::{Arc, Mutex},
    thread,
};

use ganger_api::{ErrorKind, Submit};
use ganger_client::{Client, Error, Home, Options, Result, Starter};
use serde_json::json;
use tempfile::TempDir;

/// What the scripted server does with one request.
enum Answer {
    Ok(String),
    Refuse(ganger_api::Error),
    HangUp,
    /// Sends this much of a longer body, and hangs up.
    BreakOffAfter(String),
}

/// Gives its answers in order. It describes itself whenever it is asked, as a server that is up.
#[derive(Clone)]
struct Script {
    answers: Arc<Mutex<std::vec::IntoIter<Answer>>>,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Script {
    fn new(answers: impl Into<Vec<Answer>>) -> Self {
        Self { answers: Arc::new(answers.into().into_iter().into()), heads: Arc::default() }
    }

    fn serve_in(&self, home: &Home) {
        let listener = home.listen().unwrap();
        let script = self.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                script.answer(stream.unwrap());
            }
        });
    }

    /// Returns the URL.
    fn serve_on_loopback(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let script = self.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                script.answer(stream.unwrap());
            }
        });
        url
    }

    /// The method and path of each request that took an answer.
    fn requests(&self) -> Vec<String> {
        let heads = self.heads.lock().unwrap();
        heads.iter().map(|head| head.split(" HTTP/").next().unwrap().to_owned()).collect()
    }

    fn answer(&self, mut stream: impl Read + Write) {
        let head = read_request(&mut stream);
        let answer = if head.starts_with("GET /v1/server ") {
            Answer::Ok(description())
        } else {
            self.heads.lock().unwrap().push(head);
            self.answers.lock().unwrap().next().expect("the script has an answer left")
        };
        let (status, body, missing) = match answer {
            Answer::Ok(body) => (200, body, 0),
            Answer::Refuse(error) => (error.error.status(), json!(error).to_string(), 0),
            Answer::HangUp => return,
            Answer::BreakOffAfter(body) => (200, body, 1),
        };
        let length = body.len() + missing;
        let reply = format!("HTTP/1.1 {status} \r\ncontent-length: {length}\r\n\r\n{body}");
        stream.write_all(reply.as_bytes()).unwrap();
    }
}

impl Starter for Script {
    fn start(&self, home: &Home) -> Result<UnixStream> {
        self.serve_in(home);
        home.connect().map_err(Error::failed)
    }
}

/// Returns the head, and discards the body.
fn read_request(stream: impl Read) -> String {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert_ne!(reader.read_line(&mut head).unwrap(), 0);
    }
    if let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
        reader.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
    }
    head
}

fn description() -> String {
    let server = json!({
        "version": "0", "pid": 1, "home": "", "started_at": "2027-01-01T00:00:00Z",
        "role": "leader", "leader": "", "engine": "local", "store": "", "live_jobs": 0,
        "resources": [], "limits_memory": false, "commits": 0, "records_written": 0,
        "records_read": 0,
    });
    server.to_string()
}

fn event_line(seq: u64) -> String {
    let event = json!({
        "seq": seq, "at": "2027-01-01T00:00:00Z", "job": 1, "job_name": "a",
        "kind": "", "message": "",
    });
    format!("{event}\n")
}

fn empty_list() -> Answer {
    Answer::Ok("[]".into())
}

/// A client whose first call starts the scripted server.
fn client_of(script: &Script) -> (Client, TempDir) {
    let folder = TempDir::new().unwrap();
    (Client::at(Home::at(folder.path().into())).with_starter(script.clone()), folder)
}

fn remote_client(urls: String, token: &str) -> Result<Client> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    writeln!(file, "{token}").unwrap();
    let token_file = Some(file.path().into());
    Client::find(Options { servers: Some(urls), token_file, ..Options::default() })
}

#[tokio::test]
async fn without_a_starter_a_call_says_that_no_server_runs() {
    let folder = TempDir::new().unwrap();
    let client = Client::at(Home::at(folder.path().into()));
    assert!(client.is_on_this_machine());
    let error = client.queues().await.unwrap_err();
    assert_eq!(error.to_string(), format!("no server is running in {}", folder.path().display()));
}

#[tokio::test]
async fn a_call_starts_the_server_and_asking_about_the_server_does_not() {
    let (client, _folder) = client_of(&Script::new([empty_list()]));
    assert!(client.server().await.unwrap().is_none());
    assert!(client.queues().await.unwrap().is_empty());
    assert!(client.server().await.unwrap().is_some());
}

#[tokio::test]
async fn a_refusal_keeps_its_kind_and_is_not_sent_again() {
    let script = Script::new([Answer::Refuse(ganger_api::Error::not_found("there is no job 7"))]);
    let (client, _folder) = client_of(&script);
    let error = client.job(&"7".parse().unwrap()).await.unwrap_err();
    assert!(error.is(ErrorKind::NotFound));
    assert_eq!(error.to_string(), "there is no job 7");
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn a_submit_whose_reply_is_lost_is_sent_again_only_if_it_has_a_key() {
    let script = Script::new([Answer::HangUp, Answer::HangUp, empty_list()]);
    let (client, _folder) = client_of(&script);
    let mut submit: Submit = serde_json::from_value(json!({"jobs": []})).unwrap();
    let outcome = client.submit(&submit.clone().into()).await;
    assert!(matches!(outcome, Err(Error::Disconnected(_))));
    assert_eq!(script.requests(), ["POST /v1/jobs"]);

    submit.key = Some(ganger_client::random_key().unwrap());
    client.submit(&submit.into()).await.unwrap();
    assert_eq!(script.requests(), ["POST /v1/jobs"; 3]);
}

#[tokio::test]
async fn a_server_that_stays_up_and_keeps_failing_is_given_up_on() {
    let script = Script::new([(); 10].map(|()| Answer::HangUp));
    let (client, _folder) = client_of(&script);
    assert!(matches!(client.queues().await, Err(Error::Disconnected(_))));
    assert_eq!(script.requests().len(), 4);
}

#[tokio::test]
async fn a_stream_that_breaks_goes_on_from_its_last_item() {
    let script = Script::new([Answer::BreakOffAfter(event_line(1)), Answer::Ok(event_line(2))]);
    let (client, _folder) = client_of(&script);
    let mut events = client.events(None, false);
    let mut seen = Vec::new();
    while let Some(event) = events.next().await.unwrap() {
        seen.push(event.seq);
    }
    assert_eq!(seen, [1, 2]);
    assert!(script.requests()[1].contains("after=1"), "{:?}", script.requests());
}

#[tokio::test]
async fn the_next_remote_server_gets_the_call_and_the_token_when_one_is_unavailable() {
    let leaving = Script::new([Answer::Refuse(ganger_api::Error::unavailable("stopping"))]);
    let staying = Script::new([empty_list()]);
    let urls = format!("{},{}", leaving.serve_on_loopback(), staying.serve_on_loopback());
    let client = remote_client(urls, "secret").unwrap();
    assert!(!client.is_on_this_machine());
    client.nodes().await.unwrap();
    assert_eq!(leaving.requests(), ["GET /v1/nodes"]);
    assert!(staying.heads.lock().unwrap()[0].contains("authorization: Bearer secret\r\n"));
}

#[test]
fn no_mistake_in_the_options_is_reported_with_the_token() {
    let url = Script::new([]).serve_on_loopback();
    let with_password = url.replace("://", "://me:secret@");
    for (urls, token) in [(url, "secret\nand more"), (with_password, "secret")] {
        let Err(Error::Input(message)) = remote_client(urls, token) else { panic!("accepted") };
        assert!(!message.contains("secret"), "{message}");
    }
}
