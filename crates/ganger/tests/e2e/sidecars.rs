//! Tasks that serve other tasks.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use ganger_api::{
    JobState::{Failed, Succeeded},
    TaskState,
};

use crate::harness::{Sandbox, wait_for, wait_until};

#[test]
fn a_sidecar_is_stopped_and_then_the_job_succeeds() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          main: sh hold main
          proxy: {run: trap '' TERM; sh hold proxy, sidecar: true, grace: 200ms}",
    );
    let proxy = g.held("proxy");
    g.release("main");
    g.ends(&job, Succeeded);
    assert!(!proxy.is_alive());
    g.assert_nothing_is_reserved();
}

#[test]
fn a_sidecar_that_fails_for_good_fails_the_job() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          main: sh hold main
          proxy: {run: exit 1, sidecar: true, retries: 1, backoff: 10ms}",
    );
    wait_until("the sidecar to fail", || g.task(&job, "proxy").state == TaskState::Failed);
    g.release("main");
    g.ends(&job, Failed);
    assert_eq!(g.replica(&format!("{job}/proxy")).attempts, 2);
}

#[test]
fn servers_never_crowd_out_their_own_clients() {
    let g = Sandbox::new();
    // Two of these servers would fill the machine, and neither client could start.
    let jobs = [(); 4].map(|()| {
        g.submit(
            "
            tasks:
              server: {run: sh hold server, sidecar: true, resources: {cpu: 1}, ready: {run: test -e up}}
              client: {run: 'true', replicas: 3, resources: {cpu: 1}, after: {server: ready}}",
        )
    });
    g.held("server");
    g.write("up", "");
    g.ok(&format!("wait {}", jobs.join(" ")));
}

#[test]
fn a_server_and_client_that_cannot_fit_together_are_refused() {
    let g = Sandbox::new();
    g.write(
        "job.yaml",
        "
        tasks:
          server: {run: sh hold server, sidecar: true, resources: {cpu: 2}}
          client: {run: 'true', resources: {cpu: 1}, after: {server: started}}",
    );
    g.run("submit job.yaml").exits(2).mentions(&["server", "can never start"]);
}

/// The test listens in the sidecar's stead, and so decides what a probe finds.
fn probed(g: &Sandbox, probe: impl Fn(u16) -> String) -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let probe = probe(listener.local_addr().unwrap().port());
    let job = g.submit(&format!(
        "
        tasks:
          server: {{run: sh hold server, sidecar: true, ready: {{{probe}}}}}
          client: {{run: 'true', after: {{server: ready}}}}"
    ));
    (listener, job)
}

#[test]
fn a_tcp_probe_passes_when_the_port_accepts() {
    let g = Sandbox::new();
    let (listener, job) = probed(&g, |port| format!("tcp: {port}"));
    g.ends(&job, Succeeded);
    listener.accept().expect("nothing probed the port");
}

#[test]
fn an_http_probe_is_repeated_until_the_answer_is_good() {
    let g = Sandbox::new();
    let (listener, job) = probed(&g, |port| format!("http: 'http://127.0.0.1:{port}/health'"));
    let answer = |status| {
        let (mut stream, _) = listener.accept().ok()?;
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert!(request.first()?.starts_with("GET /health "), "{request:?}");
        stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes()).ok()
    };
    for _ in 0..2 {
        wait_for("a probe", || answer("503 Service Unavailable"));
    }
    assert_eq!(g.task(&job, "client").state, TaskState::Pending);
    wait_until("the job to succeed", || {
        answer("200 OK");
        g.state(&job) == Succeeded
    });
}
