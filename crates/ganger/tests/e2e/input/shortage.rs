//! A server whose account can make no more threads or processes goes on, and recovers.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use ganger_api::JobState::{Cancelled, Succeeded};

use crate::harness::Sandbox;

/// Sets the soft limit of processes of the server alone. It is done as the server's account, which
/// is never root, since root is exempt.
fn limit_processes(g: &Sandbox, server: u32, limit: &str) {
    g.spawn_script(&format!("prlimit --pid {server} --nproc={limit}:")).finish().exits(0);
}

#[test]
fn a_server_that_can_make_no_thread_answers_and_later_runs_what_waited() {
    let g = Sandbox::unprivileged();
    let pid = g.server().pid;
    limit_processes(&g, pid, "1");

    let (first, second) = (g.submit_with("-- true"), g.submit_with("-- true"));
    let listings: Vec<_> = (0..8).map(|_| g.spawn("ls")).collect();
    for listing in listings {
        listing.finish().exits(0);
    }
    g.ok(&format!("cancel {second}"));
    g.ends(&second, Cancelled);

    limit_processes(&g, pid, "$(prlimit --nproc --output SOFT --noheadings --raw)");
    g.ends(&first, Succeeded);
    assert_eq!(g.server().pid, pid);
}

#[test]
fn a_server_that_cannot_start_its_threads_says_why() {
    let g = Sandbox::unprivileged();
    g.stop_server();
    g.spawn_script("exec prlimit --nproc=1 $0 serve").finish().mentions(&["ulimit -u"]);
}

#[test]
#[ignore = "needs root, to run as an id that has no other process"]
fn keepers_leave_their_tasks_enough_of_a_low_limit_of_processes() {
    let mut g = Sandbox::without_server();
    g.install_binary();
    fs::set_permissions(g.path("."), Permissions::from_mode(0o1777)).unwrap();
    g.write(
        "job.yaml",
        "tasks: {plain: {run: [sleep, 0.1], replicas: 60}, \
         with-runner: {run: [sleep, 0.1], replicas: 20, ports: [a]}}",
    );
    let id = 3_000_000 + std::process::id();
    let script = format!(
        "exec setpriv --reuid {id} --regid {id} --clear-groups sh -c '\
         prlimit --nproc=40 $0 serve --cpus 100 & \
         until $0 server status; do sleep 0.05; done; \
         $0 run job.yaml; status=$?; $0 server stop; wait; exit $status' $0"
    );
    g.spawn_script(&script).finish().exits(0).mentions(&["waiting for a free process"]);
}
