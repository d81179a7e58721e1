//! What a task is told of its resources, and what it passes on to a job that it submits.

use std::collections::BTreeMap;

use ganger_api::JobState::Succeeded;
use serde_json::{Value, json};

use crate::harness::{Running, Sandbox};

const SERVER: &str = "--cpus 4 --memory 1Gi --gpus 2";

fn variables(g: &Sandbox, file: &str) -> BTreeMap<String, String> {
    let lines = g.lines(file);
    let pairs = lines.iter().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Those of the task's first replica, when its submitter has `own`.
fn given_to(g: &Sandbox, mut task: Value, own: &[(&str, &str)]) -> BTreeMap<String, String> {
    task["run"] = "env > env.$GANGER_INDEX".into();
    g.write("job.json", json!({"tasks": {"t": task}}).to_string());
    Running::start(g.command("run job.json").envs(own.iter().copied())).finish().exits(0);
    variables(g, "env.0")
}

#[test]
fn a_task_is_told_what_it_was_given() {
    let g = Sandbox::with_server(SERVER);
    let resources = json!({"cpu": 1.5, "memory": "100Mi", "gpu": 2});
    for task in [json!({"resources": resources}), json!({"resources": resources, "init": ["true"]})]
    {
        let env = given_to(&g, task, &[]);
        let told = ["GANGER_CPUS", "GANGER_MEMORY", "GANGER_GPUS", "PYTHONUNBUFFERED"];
        assert_eq!(told.map(|name| &env[name]), ["2", "104857600", "2", "1"]);
    }
    let env = given_to(&g, json!({}), &[("PYTHONUNBUFFERED", "")]);
    assert_eq!(
        ["GANGER_CPUS", "GANGER_GPUS", "PYTHONUNBUFFERED"].map(|name| &env[name]),
        ["1", "0", ""]
    );
    assert!(!env.contains_key("GANGER_MEMORY"));
}

#[test]
fn threads_are_limited_where_cores_are_stated_or_scarce() {
    let g = Sandbox::with_server(SERVER);
    let threads = |task, own| {
        let mut env = given_to(&g, task, own);
        ["OMP_NUM_THREADS", "MKL_NUM_THREADS"].map(|name| env.remove(name).unwrap_or_default())
    };
    let stating = |cpu: f64| json!({"resources": {"cpu": cpu}});
    assert_eq!(threads(stating(1.0), &[]), ["1", "1"]);
    assert_eq!(threads(stating(2.2), &[]), ["3", "3"]);
    assert_eq!(threads(json!({"replicas": 4}), &[]), ["1", "1"]);
    let torchrun = json!({"framework": "pytorch", "resources": {"cpu": 4, "gpu": 2}});
    assert_eq!(threads(torchrun, &[]), ["2", "2"]);

    assert_eq!(threads(json!({}), &[]), ["", ""]);
    assert_eq!(threads(json!({"replicas": 3}), &[]), ["", ""]);
    assert_eq!(threads(json!({"replicas": 4, "parallelism": 2}), &[]), ["", ""]);

    assert_eq!(threads(stating(1.0), &[("OMP_NUM_THREADS", "7")]), ["7", ""]);
    assert_eq!(threads(stating(1.0), &[("MKL_NUM_THREADS", "7")]), ["1", "7"]);
    let swept = json!({"resources": {"cpu": 1}, "matrix": {"OMP_NUM_THREADS": [5]}});
    assert_eq!(threads(swept, &[]), ["5", ""]);
}

#[test]
fn a_job_from_inside_a_task_inherits_only_what_users_set() {
    let g = Sandbox::with_server(SERVER);
    let ganger = env!("CARGO_BIN_EXE_ganger");
    g.write("inner.yaml", "tasks: {inner: env > inner}");
    g.ok("run inner.yaml");
    let plain = variables(&g, "inner");

    let run = format!(
        "[ $GANGER_INDEX = 0 ] || exit 0; export SEED=changed ADDED=1; '{ganger}' run inner.yaml"
    );
    let outer = json!({
        "run": run, "resources": {"cpu": 0.5, "memory": "200Mi"},
        "env": {"DATA": "/data", "PADDLE_API_KEY": "own", "SHARD": "$(@index)"},
    });
    let kinds = [
        json!({"matrix": {"RATE": [1], "SEED": [2]}, "each": ["item"]}),
        json!({"framework": "pytorch", "replicas": 2}),
        json!({"framework": "tensorflow", "replicas": 2}),
        json!({"framework": "jax", "replicas": 2}),
        json!({"framework": "xgboost", "replicas": 2}),
    ];
    for mut task in kinds {
        task.as_object_mut().unwrap().extend(outer.as_object().unwrap().clone());
        g.ends(&g.submit(&json!({"tasks": {"outer": task}}).to_string()), Succeeded);
        let mut inherited = variables(&g, "inner");
        inherited.retain(|name, _| !plain.contains_key(name));
        assert_eq!(
            json!(inherited),
            json!({"ADDED": "1", "DATA": "/data", "PADDLE_API_KEY": "own", "SEED": "changed"})
        );
    }
}
