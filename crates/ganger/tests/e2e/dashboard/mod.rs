//! `ganger ui`: its door, and its pages in a real browser.

mod browser;
mod pages;

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use ganger_api::{Job, Load, PastAttempt, TaskState};

use crate::harness::{Running, Sandbox, assert_mentions, wait_for};

const START: &str = "ui --no-open";

fn url_of(ui: &Running) -> String {
    wait_for("the address", || {
        Some(ui.output().lines().find(|line| line.starts_with("http://"))?.to_owned())
    })
}

#[test]
fn only_a_request_with_the_key_and_for_this_machine_is_passed_on() {
    let g = Sandbox::new();
    let ui = g.spawn(START);
    let url = url_of(&ui);
    let (address, key) = url.trim_start_matches("http://").split_once("/#key=").unwrap();
    let ask = |request: &str, host: &str, key: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        let head = format!("Host: {host}\r\nAuthorization: Bearer {key}\r\nConnection: close");
        stream.write_all(format!("{request} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    };
    let page = ask("GET /", address, "");
    assert_mentions(&page, &["200 OK", "frame-ancestors 'none'", "main.js"]);
    assert!(!page.contains(key));
    assert_mentions(&ask("GET /v1/identity", "localhost:1", key), &["200 OK", "admin"]);
    for request in ["GET /v1/jobs", "POST /v1/server/stop", "POST /ui/files", "GET /ui/files/1"] {
        assert_mentions(&ask(request, address, &key[1..]), &["HTTP/1.1 401"]);
        assert_mentions(&ask(request, "rebound.example", key), &["HTTP/1.1 403"]);
    }
    g.stop_server();
    assert_mentions(&ask("GET /v1/jobs", address, key), &["HTTP/1.1 503", "no server is running"]);
}

fn get<T: serde::de::DeserializeOwned>(g: &Sandbox, path: &str) -> T {
    serde_json::from_str(&g.http(&format!("GET {path}"), "").1).unwrap()
}

#[test]
fn a_search_reads_only_its_window_of_the_history() {
    let g = Sandbox::new();
    let job =
        |n| format!("{{name: Job-{n}, suspended: true, supersede: k, tasks: {{t: x}}}}\n---\n");
    g.write("many.yaml", (1..=300).map(job).collect::<String>());
    g.ok("submit many.yaml");
    let before = g.server().records_read;
    let found: Vec<Job> = get(&g, "/v1/jobs?search=job-15&before=160&after=150");
    assert_eq!(Vec::from_iter(found.iter().map(|job| job.id.0)), Vec::from_iter((151..160).rev()));
    // Each of the nine has its record and an entry in the index of live jobs.
    assert!(g.server().records_read - before < 30);
    assert_eq!(get::<Vec<Job>>(&g, "/v1/jobs?before=5&after=9"), []);
}

#[test]
fn attempts_and_the_load_are_told() {
    let g = Sandbox::with_server("--cpus 2 --gpus 2");
    let job = g.submit("tasks: {a: {run: '[ $GANGER_ATTEMPT = 2 ]', retries: 1, backoff: 0s}, b: {run: sh hold b, after: a, resources: {gpu: 1}}}");
    g.held("b");
    let attempts: Vec<PastAttempt> = get(&g, &format!("/v1/jobs/{job}/attempts"));
    let seen = Vec::from_iter(attempts.iter().map(|attempt| (attempt.number, attempt.state)));
    assert_eq!(seen, [(1, TaskState::Failed), (2, TaskState::Succeeded)]);
    assert_eq!(get::<Vec<PastAttempt>>(&g, &format!("/v1/jobs/{job}/attempts?task=b")), []);
    let load: Vec<Load> = get(&g, "/v1/load");
    assert_eq!(Vec::from_iter(load.last().unwrap().gpus.values().copied()), [1.0, 0.0]);
}
