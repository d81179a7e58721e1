//! Controllers on etcd. Those that stand by use a cluster with no nodes, so their jobs only wait.

use std::{collections::BTreeSet, fs};

use ganger_api::{
    Job,
    JobState::{Cancelled, Succeeded},
    ServerRole,
};
use rustix::process::Signal;

use crate::harness::{LoneEtcd, Process, Running, Sandbox, User, wait_until};

const STORE: &str = LoneEtcd::STORE;

/// Three controllers that serve TLS, of which the first leads.
fn controllers() -> [Sandbox; 3] {
    let all = [(); 3].map(|()| Sandbox::without_server());
    let (certificate, key) = (all[0].certify("own"), all[0].path("own.key"));
    let tls =
        format!("--tls-cert {certificate} --tls-ca {certificate} --tls-key {}", key.display());
    for g in &all {
        g.start_server_with(&format!("{} {STORE} --listen 127.0.0.1:0 {tls}", g.empty_cluster()));
    }
    all
}

/// One who knows all the controllers, and so begins with the leader.
fn submitter(all: &[Sandbox]) -> User {
    let mut ann = all[0].user("ann", "--role submitter");
    ann.url = Vec::from_iter(all.iter().map(|g| g.server().listening.unwrap())).join(",");
    fs::copy(all[0].path("own.crt"), ann.machine.path("ca.crt")).unwrap();
    ann
}

fn leads(g: &Sandbox) -> bool {
    g.server().role == ServerRole::Leader
}

#[test]
#[ignore = "needs etcd"]
fn a_local_engine_on_etcd_adopts_its_tasks_and_has_no_standby() {
    let etcd = LoneEtcd::start();
    let g = Sandbox::without_server();
    g.start_server_with(STORE);
    let job = g.submit_with("-- sh -c 'echo ran >> trace; sh hold t'");
    g.held("t");
    assert_eq!(g.server().store, "etcd://127.0.0.1:2379/test");
    Sandbox::without_server().run(&format!("serve {STORE}")).exits(3).mentions(&["no standby"]);

    g.kill_server();
    g.run("ls").exits(3).mentions(&["--store etcd://127.0.0.1:2379/test"]);
    assert!(!g.home.join("store.db").exists());
    g.start_server_with(STORE);

    let wait = g.spawn(&format!("wait {job}"));
    wait.wait_for_output("started");
    etcd.signal(Signal::STOP);
    wait_until("the lease to be lost", || g.server_output().contains("no longer leading"));
    g.release("t");
    etcd.signal(Signal::CONT);
    wait.finish().exits(0);
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("trace"), ["ran"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_server_that_cannot_work_says_why_at_its_start() {
    let _etcd = LoneEtcd::start();
    let g = Sandbox::without_server();
    g.run("serve --store etcd://127.0.0.1:1").exits(3).mentions(&["no member of etcd"]);
    let refused = g.run("serve --store etcd://me:sesame@127.0.0.1").exits(2);
    assert!(!refused.output.contains("sesame"));
    g.run(&format!("serve {STORE} --etcd-user me")).exits(2).mentions(&["GANGER_ETCD_PASSWORD"]);
    let anywhere = format!("{STORE} --listen 0.0.0.0:7070 --insecure-no-tls");
    g.run(&format!("serve {anywhere}")).exits(3).mentions(&["--advertise"]);
    g.start_server_with(&format!("{anywhere} --advertise http://127.0.0.1:7070"));
    assert_eq!(g.server().leader, "http://127.0.0.1:7070");
}

#[test]
#[ignore = "needs etcd"]
fn etcd_is_reached_with_a_certificate_or_a_password() {
    let (files, store) = (Sandbox::without_server(), "--store etcds://127.0.0.1:2479/test");
    let (own, key) = (files.certify("own"), files.path("own.key").display().to_string());
    let etcd = LoneEtcd::with(&format!(
        "--listen-client-urls http://127.0.0.1:2379,https://127.0.0.1:2479 --advertise-client-urls \
         http://127.0.0.1:2379 --cert-file {own} --key-file {key} --trusted-ca-file {own}"
    ));
    let g = Sandbox::without_server();
    g.run(&format!("serve {store} --etcd-ca {own}")).exits(3);
    g.start_server_with(&format!("{store} --etcd-ca {own} --etcd-cert {own} --etcd-key {key}"));
    g.ok("run -- true");
    g.stop_server();

    etcd.require_password("sesame");
    let mut wrong = g.command(&format!("serve {STORE} --etcd-user root"));
    Running::start(wrong.env("GANGER_ETCD_PASSWORD", "barley")).finish().exits(3);
    g.write("password", "sesame\n");
    g.start_server_with(&format!("{STORE} --etcd-user root --etcd-password-file password"));
    assert_eq!(g.jobs().len(), 1);
}

#[test]
#[ignore = "needs etcd"]
fn a_follower_forwards_each_request_as_its_caller() {
    let _etcd = LoneEtcd::start();
    let all @ [leader, follower, _] = &controllers();
    let (of_leader, of_follower) = (leader.server(), follower.server());
    assert_eq!([of_leader.role, of_follower.role], [ServerRole::Leader, ServerRole::Follower]);
    assert_eq!(Some(of_follower.leader), of_leader.listening);
    assert_ne!(of_follower.pid, of_leader.pid);

    let mut ann = submitter(all);
    ann.url = of_follower.listening.unwrap();
    let events = ann.spawn("events -f --ca ca.crt");
    let job = follower.submit_with("-- true");
    let own: Job = ann.ok("submit --json --ca ca.crt -- true").json();
    assert_eq!(own.owner.as_str(), "ann");
    events.wait_for_output("(by ann)");
    ann.is_refused(&format!("cancel {job} --ca ca.crt"), &["may not"]);
    follower.ok("token revoke ann");
    events.finish().exits(2).mentions(&["revoked"]);

    follower.ok("server backup backup");
    follower.stop_server();
    assert!(leads(leader));
}

#[test]
#[ignore = "needs etcd"]
fn a_follower_sends_nothing_to_a_leader_that_it_cannot_verify() {
    let _etcd = LoneEtcd::start();
    let (leader, follower) = (Sandbox::without_server(), Sandbox::without_server());
    let [own, other] = ["own", "other"].map(|name| leader.certify(name));
    let tls = format!("--listen 127.0.0.1:7070 --tls-cert {own} --tls-key own.key");
    leader.start_server_with(&format!("{} {STORE} {tls}", leader.empty_cluster()));
    let cluster = follower.empty_cluster();
    let server = follower.spawn(&format!("serve {cluster} {STORE} --tls-ca {other}"));
    server.wait_for_output("is ready");
    assert_eq!(follower.http("GET /healthz", "").0, 200);
    let (status, reply) = follower.http("GET /v1/jobs", "");
    assert!(status == 503 && reply.contains("certificate"), "{reply}");
    follower.ok("server stop");
    server.finish().exits(0);
}

/// Submits and waits through both kinds of client while `signal` takes the leader away.
fn ride_out(all: &[Sandbox; 3], signal: Signal) -> Process {
    let [leader, follower, other] = all;
    let (ann, process) = (submitter(all), Process::find(leader.server().pid).unwrap());
    let job = ann.submit("--ca ca.crt -- true");
    let waits = [
        ann.spawn(&format!("wait {job} --ca ca.crt")),
        follower.spawn(&format!("wait {job}")),
        other.spawn(&format!("wait {job}")),
    ];
    let logs = ann.spawn(&format!("logs -f {job} --ca ca.crt"));
    for wait in &waits {
        wait.wait_for_output("submitted");
    }

    let submit = || [ann.spawn("submit --ca ca.crt -- true"), follower.spawn("submit -- true")];
    let mut submits: Vec<_> = (0..4).flat_map(|_| submit()).collect();
    process.signal(signal);
    submits.extend((0..4).flat_map(|_| submit()));
    let mut ids: BTreeSet<_> = submits
        .into_iter()
        .map(|submit| submit.finish().exits(0).text().trim_end().to_owned())
        .collect();
    ids.insert(job.clone());
    assert_eq!(ids.len(), 17);
    assert_eq!(ids, other.jobs().iter().map(|job| job.id.to_string()).collect());

    assert!(leads(follower) != leads(other));
    other.ok(&format!("cancel {job}"));
    for wait in waits {
        wait.finish().exits(1).mentions(&["cancelled"]);
    }
    logs.finish().exits(0);
    follower.ends(&job, Cancelled);
    process
}

#[test]
#[ignore = "needs etcd"]
fn clients_ride_out_a_leader_that_is_killed() {
    let _etcd = LoneEtcd::start();
    ride_out(&controllers(), Signal::KILL);
}

#[test]
#[ignore = "needs etcd"]
fn clients_ride_out_a_leader_that_is_stopped() {
    let _etcd = LoneEtcd::start();
    ride_out(&controllers(), Signal::TERM).wait_until_gone();
}

#[test]
#[ignore = "needs etcd"]
fn a_leader_that_was_paused_comes_back_as_a_follower() {
    let _etcd = LoneEtcd::start();
    let all = controllers();
    ride_out(&all, Signal::STOP).signal(Signal::CONT);
    // Among what it now reads are the submits that their clients gave up on.
    assert_eq!(all[0].jobs().len(), 17);
    assert!(!leads(&all[0]));
    all[0].submit_with("-- true");
    assert_eq!(all[1].jobs().len(), 18);
}
