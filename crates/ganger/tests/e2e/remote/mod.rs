//! Reaching a server over TCP.

mod limits;
mod roles;

use std::net::SocketAddr;

use ganger_api::JobState::Succeeded;
use rustix::{
    net::{self, AddressFamily, SocketType},
    process::Signal,
};

use crate::harness::{Process, Running, Sandbox};

fn listening() -> Sandbox {
    Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0")
}

#[test]
fn a_remote_job_gets_neither_the_folder_nor_the_environment_of_its_submitter() {
    let g = listening();
    let ann = g.user("ann", "--role submitter");
    let mut run = ann.command("run -- sh -c 'pwd; echo \"<$PRIVATE$GANGER_TOKEN>\"; exit 7'");
    let ran = Running::start(run.env("PRIVATE", "secret")).finish().exits(7);
    let home = g.path("").canonicalize().unwrap();
    assert_eq!(ran.text(), format!("{}\n<>\n", home.display()));
    assert_eq!(ann.ok("run --workdir /usr -- pwd").text(), "/usr\n");
    assert!(!ann.machine.home.exists());
}

#[test]
fn tcp_needs_a_token_that_the_server_knows() {
    let g = listening();
    let mut ann = g.user("ann", "--role admin");
    assert_eq!(ann.http_with("GET /healthz", "X: y"), (200, "ok\n".into()));
    for header in ["X: y", "Authorization: Bearer", "Authorization: Controller guess root"] {
        assert_eq!(ann.http_with("GET /v1/jobs", header).0, 401, "{header}");
    }
    ann.machine.write("token", format!("{}\n", ann.secret));
    ann.secret.pop();
    ann.is_refused("ls", &["unknown"]);
    ann.ok("ls --token-file token");
    ann.secret.clear();
    ann.is_refused("ls", &["GANGER_TOKEN"]);
    ann.machine.run("ls --token-file token").exits(2).mentions(&["--server"]);
}

#[test]
fn tls_is_verified() {
    let g = Sandbox::without_server();
    let (own, other) = (g.certify("own"), g.certify("other"));
    let serve = "--listen 127.0.0.1:0 --tls-cert own.crt --tls-key";
    g.run(&format!("serve {serve} other.key")).exits(3).mentions(&["does not go with"]);
    g.start_server_with(&format!("{serve} own.key"));
    let mut ann = g.user("ann", "--role submitter");
    assert!(ann.url.starts_with("https://"));

    assert_eq!(ann.ok(&format!("run --ca {own} -- echo hello")).text(), "hello\n");
    Running::start(ann.command("ls").env("GANGER_CA", &own)).finish().exits(0);
    ann.run("ls").exits(3).mentions(&["certificate"]);
    ann.run(&format!("ls --ca {other}")).exits(3).mentions(&["certificate"]);
    ann.url = ann.url.replace("127.0.0.1", "localhost");
    ann.run(&format!("ls --ca {own}")).exits(3).mentions(&["not valid for name"]);
}

#[test]
fn a_token_goes_in_the_clear_only_on_loopback_or_if_that_is_waived() {
    let g = listening();
    Sandbox::without_server().run("serve --listen 0.0.0.0:0").exits(2).mentions(&["--tls-cert"]);
    let mut ann = g.user("ann", "--role viewer");
    // It is not a loopback address, and yet leads to this machine.
    ann.url = ann.url.replace("127.0.0.1", "0.0.0.0");
    ann.is_refused("ls", &["in the clear"]);
    ann.ok("ls --insecure-no-tls");
}

#[test]
fn servers_are_tried_in_turn_and_none_is_started() {
    let g = listening();
    let mut ann = g.user("ann", "--role viewer");
    let deaf = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    net::bind(&deaf, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address = SocketAddr::try_from(net::getsockname(&deaf).unwrap()).unwrap();

    ann.run(&format!("ls --server http://{address}")).exits(3).mentions(&["cannot reach"]);
    assert_eq!(ann.machine.processes(), []);
    ann.url = format!("http://{address},{}", ann.url);
    ann.ok("server status").mentions(&["sqlite", "leader", "local"]);
}

#[test]
fn a_frozen_server_fails_a_command_that_cannot_be_repeated_and_delays_one_that_can() {
    let g = listening();
    let ann = g.user("ann", "--role submitter");
    let job = ann.submit("-- sh -c 'echo before; sh hold t; echo after'");
    let follower = ann.spawn(&format!("logs -f {job}"));
    follower.wait_for_output("before");
    let server = Process::find(g.server().pid).unwrap();

    server.freeze();
    ann.run(&format!("retry {job}9/main")).exits(3).mentions(&["stopped answering"]);
    g.release("t");
    server.signal(Signal::CONT);
    assert_eq!(follower.finish().exits(0).text(), "before\nafter\n");
    g.ends(&job, Succeeded);
}

#[test]
fn logs_stay_in_the_folder_that_was_given() {
    let g = Sandbox::with_server("--log-dir shared/logs");
    let job = g.submit_with("-- sh -c 'sh hold t; echo written; sh hold u'");
    let follower = g.spawn(&format!("logs -f {job}"));
    g.release("t");
    follower.wait_for_output("written");
    g.release("u");
    follower.finish().exits(0);
    assert!(g.path(&format!("shared/logs/{job}.log")).exists());
    g.stop_server();
    assert_eq!(g.ok(&format!("logs {job}")).text(), "written\n");
}

#[test]
fn no_local_server_is_started_on_demand_after_one_on_kubernetes() {
    let g = Sandbox::without_server();
    g.start_server_with(&g.empty_cluster());
    g.stop_server();
    g.run("ls").exits(3).mentions(&["--engine kubernetes"]);
    assert_eq!(g.processes(), []);
    g.start_server();
    g.stop_server();
    g.ok("ls");
}
