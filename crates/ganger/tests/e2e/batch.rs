//! Kubernetes' own Job, and its pods, run as plain processes.

use ganger_api::JobState::{Failed, Succeeded};
use serde_json::{Value, json};

use crate::{
    harness::{Sandbox, wait_until},
    manifests::{manifest, pod, submit},
};

fn job(script: &str) -> Value {
    manifest("batch/v1", "Job", json!({"backoffLimit": 0, "template": pod("c", "Never", script)}))
}

fn pod_of(job: &mut Value) -> &mut Value {
    &mut job["spec"]["template"]["spec"]
}

#[test]
fn a_failure_over_the_limit_fails_a_work_queue_that_has_had_its_success() {
    for (limit, verdict) in [(1, Failed), (2, Succeeded)] {
        let g = Sandbox::new();
        let mut job = job("[ $GANGER_INDEX = 0 ] || { sh hold late; exit 1; }");
        (job["spec"]["parallelism"], job["spec"]["backoffLimit"]) = (3.into(), limit.into());
        let id = submit(&g, &job);
        g.all_held("late", 2);
        wait_until("the first success", || g.jobs()[0].replicas.succeeded == 1);
        g.release("late");
        g.ends(&id, verdict);
    }
}

#[test]
fn a_failure_names_its_container_and_no_policy() {
    let g = Sandbox::new();
    let mut job = job("exec sleep 600");
    let other = pod("aux", "Never", "exit 42")["spec"]["containers"][0].take();
    pod_of(&mut job)["containers"].as_array_mut().unwrap().push(other);
    g.write("job.json", job.to_string());
    let run = g.run("run --on-host job.json").exits(1);
    let run = run.mentions(&["| ganger: process `aux` exited with code 42", "which fails the job"]);
    assert!(!run.output.contains("policy"), "{}", run.output);
}

#[test]
fn secrets_are_never_rewritten_and_the_paths_that_are_get_a_note() {
    let g = Sandbox::new();
    let value = "/data/a ab+/data/Zq== $(@index)";
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"KEY": value},
    });
    let mut job = job(r#"printf '%s\n' "$KEY" '$(KEY)' "$COPY" | cat - /keys/KEY >seen"#);
    let pod = pod_of(&mut job);
    pod["volumes"] = json!([{"name": "s", "secret": {"secretName": "s"}}, {"name": "d"}]);
    let container = &mut pod["containers"][0];
    container["envFrom"] = json!([{"secretRef": {"name": "s"}}]);
    container["env"] = json!([{"name": "COPY", "value": "$(KEY)"}]);
    container["volumeMounts"] =
        json!([{"name": "s", "mountPath": "/keys"}, {"name": "d", "mountPath": "/data"}]);
    g.write("job.yaml", format!("{secret}\n---\n{job}"));
    g.write("native.yaml", g.ok("convert --local job.yaml").text());
    for file in ["job.yaml", "native.yaml"] {
        g.ok(&format!("run --on-host {file}")).mentions(&["but not in Secrets: /keys\n"]);
        assert_eq!(g.lines("seen"), [value; 4]);
    }
}

#[test]
fn shrink_is_suggested_and_lets_all_parallel_pods_run_together() {
    let g = Sandbox::new();
    let mut job = job("sh hold all");
    (job["spec"]["parallelism"], job["spec"]["completions"]) = (3.into(), 3.into());
    pod_of(&mut job)["nodeSelector"] = json!({"pool": "big"});
    let is_refused = |job: &Value| {
        g.write("manifest.json", job.to_string());
        g.run("submit --on-host manifest.json").exits(2).mentions(&["can never start", "--shrink"]);
    };
    is_refused(&job);
    pod_of(&mut job)["containers"][0]["resources"] = json!({"requests": {"cpu": 4000}});
    is_refused(&job);

    g.ok("submit --on-host --shrink manifest.json");
    g.all_held("all", 3);
    g.release("all");
    g.ends("1", Succeeded);
}
