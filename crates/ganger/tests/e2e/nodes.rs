//! Labels, cordons and drains.

use ganger_api::{
    JobState::{Pending, Succeeded},
    Node,
    NodeState::{Cordoned, Draining, Ready},
};

use crate::harness::{Sandbox, wait_until};

#[test]
fn a_selector_needs_the_labels_of_the_node() {
    let g = Sandbox::with_server("--cpus 2 --label disk=ssd");
    g.ok("node ls").mentions(&["local", "ready", "cpu=0/2", "disk=ssd"]);
    let on =
        |disk| format!("tasks: {{t: {{run: 'true', placement: {{selector: {{disk: {disk}}}}}}}}}");
    g.ends(&g.submit(&on("ssd")), Succeeded);
    g.write("tape.yaml", on("tape"));
    g.run("submit tape.yaml").exits(2).mentions(&["disk=tape", "placement"]);
}

#[test]
fn a_cordon_lets_tasks_finish_starts_none_and_outlives_a_crash() {
    let g = Sandbox::new();
    g.run("node cordon locol").exits(2).mentions(&["did you mean `local`?"]);
    let old = g.submit_with("-- sh hold old");
    g.held("old");
    assert_eq!(g.ok("node cordon local --json").json::<Node>().state, Cordoned);
    let new = g.submit_with("-- true");
    g.crash_and_restart_server();
    g.release("old");
    g.ends(&old, Succeeded);
    assert_eq!((g.state(&new), g.node().state), (Pending, Cordoned));
    g.ok("node uncordon local").mentions(&["node local is ready"]);
    g.ends(&new, Succeeded);
}

#[test]
fn a_drain_ends_when_the_last_task_does_even_across_a_crash() {
    let g = Sandbox::new();
    let job = g.submit_with("-- sh hold t");
    let task = g.held("t");
    let mut drain = g.spawn("node drain local --within 1h --wait --json");
    wait_until("the drain to begin", || g.node().state == Draining);
    g.crash_and_restart_server();
    assert!(drain.is_running() && task.is_alive());
    g.release("t");
    let node: Node = drain.finish().exits(0).json();
    assert_eq!((node.state, node.attempts), (Cordoned, 0));
    g.ends(&job, Succeeded);
    assert_eq!(g.replica(&job).attempts, 1);
}

#[test]
fn a_drain_requeues_what_outlasts_it_at_no_cost_in_retries() {
    let g = Sandbox::new();
    let job = g.submit_with("--retries 0 -- sh hold t");
    let task = g.held("t");
    g.ok("node drain local --within 10ms --wait").mentions(&["node local is cordoned"]);
    assert!(!task.is_alive());
    g.assert_nothing_is_reserved();
    g.release("t");
    g.ok("node uncordon local");
    g.ends(&job, Succeeded);
    assert_eq!(g.replica(&job).attempts, 2);
}

#[test]
fn an_empty_node_is_drained_at_once() {
    let g = Sandbox::new();
    g.ok("node drain local --wait");
    assert_eq!(g.node().state, Cordoned);
}

#[test]
fn a_drain_that_is_called_off_is_no_success() {
    let g = Sandbox::new();
    g.submit_with("-- sh hold t");
    let task = g.held("t");
    let drain = g.spawn("node drain local --within 1h --wait");
    wait_until("the drain to begin", || g.node().state == Draining);
    g.ok("node uncordon local");
    drain.finish().exits(1).mentions(&["did not finish"]);
    assert!(task.is_alive() && g.node().state == Ready);
}
