//! Named ports on the host.

use std::{collections::BTreeSet, net::TcpListener};

use ganger_api::JobState::Succeeded;

use crate::{
    harness::Sandbox,
    storage::held_up::{assert_held_up, assert_succeeds_at_first_attempt},
};

const HOLDER: &str = "
    tasks:
      t:
        run: echo $GANGER_PORT_A >>ports; echo $GANGER_PORT_B >>ports; sh hold t
        replicas: 2
        resources: {cpu: 0.1}
        ports: [a, b]";

#[test]
fn jobs_and_servers_never_share_a_port() {
    let servers = [Sandbox::new(), Sandbox::new()];
    let mut ports = BTreeSet::new();
    for g in &servers {
        // The first job's ports stay reserved without the server that started it.
        g.submit(HOLDER);
        g.all_held("t", 2);
        g.crash_and_restart_server();
        g.submit(HOLDER);
        g.all_held("t", 4);
        ports.extend(g.lines("ports"));
    }
    assert_eq!(ports.len(), 16, "{ports:?}");
}

#[test]
fn a_port_that_an_outsider_has_taken_is_not_given_again() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: {run: echo $GANGER_PORT_A >>ports; test -e ok, ports: [a]}}");
    g.run(&format!("wait {job}")).exits(1);
    let _outsider = TcpListener::bind(format!("127.0.0.1:{}", g.lines("ports")[0])).unwrap();
    g.write("ok", "");
    g.ok(&format!("retry {job}"));
    g.ends(&job, Succeeded);
    let [first, second] = g.lines("ports").try_into().unwrap();
    assert_ne!(first, second);
}

#[test]
fn a_client_is_told_the_address_on_which_its_server_was_probed() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          db:
            run: echo $GANGER_PORT_SQL >port; sh hold db
            sidecar: true
            ports: [sql]
            ready: {tcp: sql}
          client: {run: echo $GANGER_ADDR_DB_SQL >told, after: {db: ready}}",
    );
    g.held("db");
    // The test listens in the server's stead.
    let address = format!("127.0.0.1:{}", g.lines("port")[0]);
    let listener = TcpListener::bind(&address).unwrap();
    g.ends(&job, Succeeded);
    listener.set_nonblocking(true).unwrap();
    listener.accept().expect("nothing probed the port");
    assert_eq!(g.lines("told"), [address]);
}

#[test]
#[ignore = "needs root, for a network namespace"]
fn an_attempt_waits_for_a_port() {
    let g = Sandbox::without_server();
    // This leaves Ganger 2,000 ports, and two jobs take them all.
    g.write("serve", r#"echo 12000 60000 >/proc/sys/net/ipv4/ip_local_port_range; exec "$@""#);
    let server = g.spawn_script(r#"exec unshare --net sh serve "$0" serve --cpus 4"#);
    server.wait_for_output("ready");
    let greedy = "tasks: {t: {run: sh hold t, ports: [a, b], replicas: 500, parallelism: 1}}";
    let holder = g.submit(greedy);
    g.submit(greedy);
    g.all_held("t", 2);

    let job = g.submit("tasks: {t: {run: 'true', ports: [a]}}");
    assert_held_up(&g, &job, "no_port", &["a free port"]);
    g.ok(&format!("cancel {holder}"));
    assert_succeeds_at_first_attempt(&g, &job);
    g.ok("cancel --wait 2");
    g.stop_server();
}
