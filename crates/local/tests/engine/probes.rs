//! Readiness.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use serde_json::json;

use crate::rig::Rig;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_command_is_tried_until_it_passes,
        a_probe_does_not_outlast_its_task,
        an_open_port_passes,
        an_http_error_fails_and_a_redirect_passes,
    ]
}

fn a_command_is_tried_until_it_passes() {
    let mut rig = Rig::new();
    let probe = "sleep 600 & echo $! >left; echo noise; echo $A >tried; test -e gate";
    rig.start(1, json!({"run": ["sleep", "600"], "ready": {"run": probe}}));
    assert_eq!(rig.line("tried"), "job");
    rig.running(1, false);
    rig.open_gate();
    rig.running(1, true);
    let left = rig.process("left");
    crate::rig::until("the probe's leftover to go", || left.is_gone());
    assert!(!rig.path("logs/1.log").exists());
}

fn a_probe_does_not_outlast_its_task() {
    let mut rig = Rig::new();
    let probe = "trap '' TERM; echo $$ >gate; exec sleep 600";
    let run = "until [ -s gate ]; do sleep 0.01; done";
    assert!(!rig.run(1, json!({"run": run, "ready": {"run": probe}, "grace": "1h"})).ready);
    assert!(rig.process("gate").is_gone());
}

fn an_open_port_passes() {
    let mut rig = Rig::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    rig.start(1, json!({"run": crate::rig::GATE, "ready": {"tcp": port}}));
    rig.running(1, true);
    rig.open_gate();
    assert!(rig.ended(1).ready);
}

fn an_http_error_fails_and_a_redirect_passes() {
    let mut rig = Rig::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/health", listener.local_addr().unwrap());
    rig.start(1, json!({"run": ["sleep", "600"], "ready": {"http": url}}));
    for status in ["503 Busy", "302 Found"] {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(request[0], "GET /health HTTP/1.1");
        write!(stream, "HTTP/1.1 {status}\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
    }
    rig.running(1, true);
}
