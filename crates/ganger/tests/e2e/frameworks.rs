//! What `framework` tells each rank.

use std::collections::{BTreeMap, BTreeSet};

use ganger_api::JobState::{Pending, Succeeded};
use serde_json::{Value, json};

use crate::harness::Sandbox;

const DUMP: &str = "env > $GANGER_TASK.$GANGER_INDEX";

/// The variables that a replica which ran [`DUMP`] had, less Ganger's own and the sandbox's.
fn variables(g: &Sandbox, replica: &str) -> BTreeMap<String, String> {
    let lines = g.lines(replica);
    let pairs = lines.iter().filter_map(|line| line.split_once('='));
    let usual = ["PATH", "HOME", "TMPDIR", "PWD", "SHLVL", "_", "PYTHONUNBUFFERED", "PYTHONPATH"];
    let own = pairs.filter(|(name, _)| {
        !name.starts_with("GANGER_") && !name.ends_with("_NUM_THREADS") && !usual.contains(name)
    });
    own.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn run(g: &Sandbox, framework: &str) {
    let tasks = format!("worker: {{run: {DUMP}, replicas: 2}}, master: {DUMP}, other: {DUMP}");
    g.ends(&g.submit(&format!("framework: {framework}\ntasks: {{{tasks}}}")), Succeeded);
    assert_eq!(variables(g, "other.0"), BTreeMap::new());
}

#[test]
fn pytorch_ranks_count_from_the_master_for_scripts_and_torchrun_alike() {
    let g = Sandbox::new();
    run(&g, "pytorch");
    let port = variables(&g, "master.0")["MASTER_PORT"].clone();
    assert!(port.parse::<u16>().is_ok());
    for (replica, rank) in [("master.0", "0"), ("worker.0", "1"), ("worker.1", "2")] {
        let expected = json!({
            "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "RANK": rank, "WORLD_SIZE": "3",
            "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1",
            "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port, "PET_NODE_RANK": rank,
            "PET_NNODES": "3", "PET_NPROC_PER_NODE": "1",
        });
        assert_eq!(json!(variables(&g, replica)), expected);
    }
}

#[test]
fn jax_and_xgboost_ranks_are_told_of_their_coordinator() {
    let g = Sandbox::new();
    run(&g, "jax");
    let found = variables(&g, "worker.1");
    let port = &found["COORDINATOR_PORT"];
    let expected = json!({
        "JAX_COORDINATOR_ADDRESS": format!("127.0.0.1:{port}"), "JAX_NUM_PROCESSES": "3",
        "JAX_PROCESS_ID": "2", "COORDINATOR_ADDRESS": "127.0.0.1", "COORDINATOR_PORT": port,
        "NUM_PROCESSES": "3", "PROCESS_ID": "2",
    });
    assert_eq!(json!(found), expected);

    run(&g, "xgboost");
    let port = &variables(&g, "master.0")["MASTER_PORT"];
    let expected = json!({
        "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "RANK": "1", "WORLD_SIZE": "3",
        "DMLC_TRACKER_URI": "127.0.0.1", "DMLC_TRACKER_PORT": port, "DMLC_TASK_ID": "1",
        "DMLC_NUM_WORKER": "3",
    });
    assert_eq!(json!(variables(&g, "worker.0")), expected);
}

#[test]
fn tensorflow_roles_share_one_cluster_and_its_servers_are_stopped() {
    let g = Sandbox::new();
    let job = g.submit(&format!(
        "framework: tensorflow\ntasks:\n  ps: {DUMP}; touch up; sh hold ps\n  \
         worker: {{run: 'until [ -e up ]; do sleep 0.02; done; {DUMP}', replicas: 2}}"
    ));
    g.ends(&job, Succeeded);
    let config =
        |replica| serde_json::from_str::<Value>(&variables(&g, replica)["TF_CONFIG"]).unwrap();
    let cluster = config("ps.0")["cluster"].clone();
    assert_eq!(config("ps.0")["task"], json!({"type": "ps", "index": 0}));
    assert_eq!(
        config("worker.1"),
        json!({"cluster": cluster, "task": {"type": "worker", "index": 1}})
    );
    let addresses = [&cluster["ps"][0], &cluster["worker"][0], &cluster["worker"][1]];
    assert_eq!(BTreeSet::from(addresses.map(|address| address.as_str().unwrap())).len(), 3);
}

#[test]
fn ranks_are_a_gang_and_keep_variables_that_the_job_sets() {
    let g = Sandbox::new();
    g.submit_with("-- sh hold other");
    g.held("other");
    let job = g.submit(&format!(
        "tasks: {{t: {{run: {DUMP}, framework: pytorch, replicas: 2, env: {{MASTER_PORT: 7}}}}}}"
    ));
    assert_eq!(g.state(&job), Pending);
    g.release("other");
    g.ends(&job, Succeeded);
    assert_eq!(variables(&g, "t.1")["MASTER_PORT"], "7");
}

#[test]
fn a_script_that_would_leave_its_ranks_alone_is_warned_of() {
    let g = Sandbox::new();
    for (value, is_warned_of) in [(".", true), (".:$PYTHONPATH", false)] {
        let run = format!("PYTHONPATH={value} true");
        g.write("job.yaml", format!("tasks: {{t: {{run: '{run}', framework: jax, replicas: 2}}}}"));
        assert_eq!(g.ok("run job.yaml").output.contains("would train alone"), is_warned_of);
    }
}
