//! The promises, while pods are deleted, the API fails and nodes die.

use ganger_api::{
    JobState::{Running, Succeeded},
    Node, NodeState,
};
use serde_json::json;

use super::{
    relay::{Mode, Relay},
    rig::{Namespace, Rig, control_cluster, kubeconfig, wait_long},
};
use crate::harness::wait_until;

fn phases(g: &Rig, phase: &str) -> usize {
    g.namespace.pods().iter().filter(|pod| pod["status"]["phase"] == phase).count()
}

#[test]
#[ignore = "needs Kubernetes"]
fn what_succeeded_stays_so_though_its_pod_is_deleted_while_no_controller_runs() {
    let g = Rig::new();
    let job = g.start("note $GANGER_INDEX; hold $((GANGER_INDEX / 2))", json!({"replicas": 5}));
    g.witness().release("0");
    wait_until("two to succeed", || g.status(&job).job.replicas.succeeded == 2);
    g.witness().wait_for_notes(5);
    wait_until("their pods to go", || g.namespace.pods().len() == 3);

    g.kill_server();
    g.witness().release("1");
    wait_until("two more to succeed unseen", || phases(&g, "Succeeded") == 2);
    g.namespace.kubectl("delete pods --all --wait=false");
    wait_until("the last to be stopped", || phases(&g, "Running") == 0);
    g.start_server();
    wait_until("the results to be stored", || g.status(&job).job.replicas.succeeded == 4);

    g.witness().release("2");
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["0", "1", "2", "3", "4", "4"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_deleted_behind_gangers_back_runs_again_at_no_cost_even_if_it_exits_with_0() {
    let g = Rig::new();
    let job = g.start("trap 'exit 0' TERM; note $GANGER_ATTEMPT; hold on", json!({}));
    g.witness().wait_for_notes(1);
    g.namespace.kubectl("delete pods --all --wait=false");
    g.witness().wait_for_notes(2);
    g.ok(&format!("events {job}")).mentions(&["was evicted: its pod was deleted"]);
    g.witness().release("on");
    g.ends_clean(&job, Succeeded);
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_outage_throttling_and_expired_watches_lose_and_double_nothing() {
    let (relay, config) = (Relay::new(), tempfile::NamedTempFile::new().unwrap());
    relay.write_kubeconfig(config.path());
    let g = Rig::with(Namespace::shared(), config.path().to_str().unwrap(), "");
    let job = g.start(
        "note $GANGER_INDEX; echo out; hold $((GANGER_INDEX / 2))",
        json!({"replicas": 6, "parallelism": 2}),
    );
    let succeeded = || g.status(&job).job.replicas.succeeded;
    g.witness().wait_for_notes(2);

    relay.set(Mode::Down);
    g.witness().release("0");
    let nodes = || g.ok("node ls --json").json::<Vec<Node>>();
    wait_until("the outage to show", || {
        nodes().iter().all(|node| node.state == NodeState::Unreachable)
    });
    assert_eq!((g.state(&job), succeeded()), (Running, 0));

    relay.set(Mode::Throttled);
    g.witness().wait_for_notes(4);
    wait_until("a request to be throttled", || relay.turned_away() > 0);

    relay.set(Mode::Expired);
    g.witness().release("1");
    g.witness().wait_for_notes(6);
    wait_until("a watch to expire", || relay.turned_away() > 0);

    relay.set(Mode::Open);
    g.witness().release("2");
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["0", "1", "2", "3", "4", "5"]);
    assert_eq!(g.ok(&format!("logs {job}")).text().matches("out").count(), 6);
}

struct PoweredOff(&'static str);

impl Drop for PoweredOff {
    fn drop(&mut self) {
        control_cluster("start-node", self.0);
    }
}

#[test]
#[ignore = "needs Kubernetes, with a way to cut the power of node-2"]
fn a_job_ends_right_when_a_node_dies_and_the_node_is_used_again_when_it_returns() {
    let g = Rig::with(Namespace::alone(), &kubeconfig(), "");
    let fields = json!({"replicas": 2, "placement": {"spread_by": "kubernetes.io/hostname"}, "env": {"NODE": "$(@node)"}});
    let job = g.start("note $NODE-try$GANGER_ATTEMPT; hold on", fields);
    g.witness().wait_for_notes(2);
    control_cluster("stop-node", "2");
    let node = PoweredOff("2");
    g.witness().release("on");
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["node-1-try1", "node-1-try2", "node-2-try1"]);
    g.ok(&format!("events {job}")).mentions(&["was lost: node-2 could not be reached"]);

    drop(node);
    let there = json!({"placement": {"selector": {"kubernetes.io/hostname": "node-2"}}});
    g.ends_clean(&g.start("true", there), Succeeded);
    wait_long("its room to be free", || g.reserved("pods") == 0.0);
    assert_eq!(g.state(&job), Succeeded);
}

#[test]
#[ignore = "needs Kubernetes, with a way to cut the power of node-2"]
fn a_node_that_reboots_before_it_is_missed_has_lost_its_attempts() {
    let g = Rig::with(Namespace::alone(), &kubeconfig(), "");
    let there = json!({"placement": {"selector": {"kubernetes.io/hostname": "node-2"}}});
    let job = g.start("note $GANGER_ATTEMPT; hold on", there);
    g.witness().wait_for_notes(1);
    wait_until("the pod to show as running", || phases(&g, "Running") == 1);
    control_cluster("stop-node", "2");
    drop(PoweredOff("2"));
    g.witness().release("on");
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["1", "2"]);
}
