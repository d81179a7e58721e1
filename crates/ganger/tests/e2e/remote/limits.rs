//! What a slow or greedy client can take up.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
};

use crate::harness::{Sandbox, assert_mentions, wait_until};

/// All that the server sends before it hangs up, which it must.
#[track_caller]
fn rest_of(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&bytes).into()
}

#[test]
fn a_client_that_stalls_is_hung_up_on_and_a_quiet_wait_is_not() {
    let g = Sandbox::with_server("--listen 127.0.0.1:0 --client-timeout 1s");
    let ann = g.user("ann", "--role submitter");
    let job = ann.submit("-- sh hold t");
    let send = |text: &str| {
        let mut stream = ann.connect();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    let head = |request: &str, more: &str| {
        format!("{request} HTTP/1.1\r\nAuthorization: Bearer {}\r\n{more}\r\n", ann.secret)
    };
    let waiting = send(&head(&format!("GET /v1/jobs/{job}/wait"), ""));
    let silent = send("");
    let half_a_head = send("GET /v1/jobs HT");
    let idle = send(&head("GET /v1/jobs", ""));
    let half_a_body = send(&(head("POST /v1/jobs", "Content-Length: 9\r\n") + "{"));

    assert_eq!([rest_of(silent), rest_of(half_a_head)], ["", ""]);
    assert_mentions(&rest_of(idle), &["200 OK"]);
    assert_mentions(&rest_of(half_a_body), &["400", "too long"]);
    g.release("t");
    assert_mentions(&rest_of(waiting), &["succeeded"]);
}

#[test]
fn a_tls_handshake_that_never_comes_is_given_up() {
    let g = Sandbox::without_server();
    g.certify("own");
    g.start_server_with(
        "--listen 127.0.0.1:0 --client-timeout 1s --tls-cert own.crt --tls-key own.key",
    );
    assert_eq!(rest_of(g.user("ann", "--role viewer").connect()), "");
}

#[test]
fn a_body_is_refused_unread_for_its_size_and_first_for_its_sender() {
    let g = super::listening();
    let huge = "Content-Length: 10000000000";
    let (viewer, admin) = (g.user("vic", "--role viewer"), g.user("ada", "--role admin"));
    assert_eq!(viewer.http_with("POST /v1/jobs", huge).0, 401);
    for (user, status, words) in [(viewer, 403, "viewer"), (admin, 400, "at most 128Mi")] {
        let headers = format!("{huge}\r\nAuthorization: Bearer {}", user.secret);
        let reply = user.http_with("POST /v1/jobs", &headers);
        assert!(reply.0 == status && reply.1.contains(words), "{reply:?}");
    }
}

#[test]
fn a_connection_too_many_is_closed_and_the_socket_still_answers() {
    let g = Sandbox::with_server("--listen 127.0.0.1:0 --max-connections 2 --client-timeout 1h");
    let ann = g.user("ann", "--role viewer");
    let held = [ann.connect(), ann.connect()];
    assert_eq!(rest_of(ann.connect()), "");
    g.ok("ls");
    drop(held);
    wait_until("there to be room", || ann.run("server status").status.success());
}

#[test]
fn a_client_that_stops_reading_loses_its_connection() {
    let g = Sandbox::with_server("--listen 127.0.0.1:0 --max-connections 1 --client-timeout 1s");
    let ann = g.user("ann", "--role admin");
    let job = g.submit_with("-- sh -c 'yes | head -c 16000000'");
    g.ok(&format!("wait {job}"));
    let mut stalled = ann.connect();
    let token = format!("Authorization: Bearer {}", ann.secret);
    write!(stalled, "GET /v1/jobs/{job}/logs HTTP/1.1\r\n{token}\r\n\r\n").unwrap();
    wait_until("there to be room", || ann.run("server status").status.success());
    let received = rest_of(stalled);
    assert!(received.contains("begin") && !received.contains("\"end\""));
}
