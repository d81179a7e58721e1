//! Foreign manifests, run as plain processes: from the file to the verdict.

mod as_kept;
mod names;
mod volumes;

use std::{env, fs, path::PathBuf};

use ganger_api::JobState::{self, Cancelled, Failed, Succeeded, Suspended};
use serde_json::{Value, json};

use crate::harness::{Podman, Process, Sandbox, assert_reason, wait_until};

/// A pod's template, whose one container runs `script`.
pub fn pod(container: &str, restart: &str, script: &str) -> Value {
    let container = json!({"name": container, "image": "busybox", "command": ["sh", "-c", script]});
    json!({"spec": {"restartPolicy": restart, "containers": [container]}})
}

pub fn manifest(version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "j"}, "spec": spec})
}

pub fn volcano(spec: Value) -> Value {
    manifest("batch.volcano.sh/v1alpha1", "Job", spec)
}

pub fn role(name: &str, replicas: u32, script: &str) -> Value {
    json!({"name": name, "replicas": replicas, "template": pod("c", "Never", script)})
}

/// A batch Job called `j`, in YAML. `spec`, `pod` and `container` are more fields for those maps.
fn batch_job(spec: &str, pod: &str, container: &str, script: &str) -> String {
    let command = json!(["sh", "-ec", script]);
    let container =
        format!("{{name: c, image: localhost/busybox, command: {command}, {container}}}");
    let pod = format!("{{restartPolicy: Never, containers: [{container}], {pod}}}");
    let spec = format!("{{backoffLimit: 0, template: {{spec: {pod}}}, {spec}}}").replace('\n', " ");
    format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: j}}, spec: {spec}}}\n---\n")
}

pub fn submit(g: &Sandbox, manifest: &Value) -> String {
    g.write("manifest.json", manifest.to_string());
    g.submit_with("--on-host manifest.json")
}

#[track_caller]
fn assert_ends(g: &Sandbox, manifest: Value, state: JobState, reason: &str) {
    assert_reason(&g.ends(&submit(g, &manifest), state).why, reason, &[]);
    g.assert_nothing_is_reserved();
}

#[track_caller]
fn assert_gone(g: &Sandbox, held: &str) {
    let pids = g.lines(&format!("{held}.pids"));
    assert_eq!(pids.iter().find_map(|pid| Process::find(pid.parse().unwrap())), None);
}

#[test]
fn with_no_runtime_and_no_flag_nothing_runs_and_both_ways_out_are_named() {
    let g = Sandbox::new();
    g.write("job.json", volcano(json!({"tasks": [role("a", 1, "touch ran")]})).to_string());
    let refused = g.spawn_script(r#"PATH=/nowhere "$0" run job.json"#).finish();
    refused.exits(2).mentions(&["Podman or Docker", "--on-host"]);
    assert!(g.jobs().is_empty() && !g.path("ran").exists());
}

#[test]
fn a_command_that_only_the_image_knows_is_refused_on_the_host() {
    let g = Sandbox::new();
    g.write("job.yaml", "tasks: {web: {image: nginx}}");
    g.run("run --on-host job.yaml").exits(2).mentions(&["tasks.web", "inside the image nginx"]);
    g.write(
        "job.yaml",
        include_str!("manifests/cases/image-placeholder.yaml").replace("${IMAGE}", "web"),
    );
    g.run("run --on-host job.yaml").exits(2).mentions(&["job.yaml:9:", "inside the image web"]);
}

#[test]
fn the_last_run_of_a_volcano_job_is_torn_down_like_the_others() {
    let g = Sandbox::new();
    let failing = "echo >> runs; until [ $(cat other.pids | wc -l) = $(wc -l < runs) ]; do sleep 0.02; done; exit 1";
    let spec = json!({
        "maxRetry": 2, "policies": [{"event": "PodFailed", "action": "RestartJob"}],
        "tasks": [role("a", 1, failing), role("b", 1, "exec sh hold other")],
    });
    assert_ends(&g, volcano(spec), Failed, "max_restarts");
    assert_eq!((g.lines("runs").len(), g.lines("other.pids").len()), (2, 2));
    assert_gone(&g, "other");
}

#[test]
fn a_volcano_job_succeeds_if_its_minimum_has_once_all_have_ended() {
    let g = Sandbox::new();
    let mut spec =
        json!({"minAvailable": 1, "tasks": [role("a", 1, "true"), role("b", 1, "exit 1")]});
    assert_ends(&g, volcano(spec.clone()), Succeeded, "completed");
    spec["minAvailable"] = 2.into();
    assert_ends(&g, volcano(spec), Failed, "exit_code");
}

#[test]
fn depends_on_does_not_deadlock_against_the_gang_and_complete_job_stops_the_rest() {
    let g = Sandbox::new();
    let mut master = role(
        "master",
        1,
        "cat /etc/volcano/worker.host > hosts; until [ -e w.pids ]; do sleep 0.02; done",
    );
    master["dependsOn"] = json!({"name": ["worker"]});
    master["policies"] = json!([{"event": "TaskCompleted", "action": "CompleteJob"}]);
    let spec = json!({"plugins": {"svc": []}, "tasks": [master, role("worker", 2, "sh hold w")]});
    assert_ends(&g, volcano(spec), Succeeded, "completed");
    assert_eq!(g.lines("hosts"), ["127.0.0.1"; 2]);
    assert_gone(&g, "w");
}

#[test]
fn abort_suspends_a_resume_spends_no_retry_and_terminate_cancels() {
    let g = Sandbox::new();
    let spec = json!({
        "maxRetry": 1, "tasks": [role("a", 1, "[ $GANGER_ATTEMPT = 3 ] && exit 4; exit 3")],
        "policies": [{"exitCode": 3, "action": "AbortJob"}, {"exitCode": 4, "action": "TerminateJob"}],
    });
    let job = submit(&g, &volcano(spec));
    for _ in 0..2 {
        assert_reason(&g.reaches(&job, Suspended).why, "suspended", &["code 3", "policy"]);
        g.ok(&format!("resume {job}"));
    }
    assert_reason(&g.ends(&job, Cancelled).why, "policy", &["code 4"]);
}

fn tf_job(restart: &str, worker: &str) -> Value {
    let role = |replicas, script| json!({"replicas": replicas, "restartPolicy": restart, "template": pod("tensorflow", restart, script)});
    let roles = json!({"PS": role(1, "sh hold ps"), "Worker": role(2, worker)});
    let mut job = manifest("kubeflow.org/v1", "TFJob", json!({"tfReplicaSpecs": roles}));
    for role in ["PS", "Worker"] {
        job["spec"]["tfReplicaSpecs"][role]["template"]["spec"]["restartPolicy"].take();
    }
    job
}

#[test]
fn a_tf_job_ends_with_worker_0_and_leaves_no_server_running() {
    let g = Sandbox::new();
    let mut job = tf_job(
        "Never",
        "[ $GANGER_INDEX = 0 ] || sh hold w; until [ -e ps.pids ]; do sleep 0.02; done",
    );
    job["spec"]["runPolicy"] = json!({"cleanPodPolicy": "None"});
    assert_ends(&g, job, Succeeded, "completed");
    assert_gone(&g, "ps");
}

#[test]
fn exit_code_restarts_count_against_the_backoff_limit_and_a_low_code_is_final() {
    let g = Sandbox::new();
    let mut job = tf_job("ExitCode", "[ $GANGER_INDEX = 0 ] || sh hold w; echo >> high; exit 130");
    job["spec"]["runPolicy"] = json!({"backoffLimit": 1});
    assert_ends(&g, job, Failed, "max_restarts");
    assert_eq!(g.lines("high").len(), 2);

    let job = tf_job("ExitCode", "[ $GANGER_INDEX = 0 ] || sh hold w; echo >> low; exit 1");
    assert_ends(&g, job, Failed, "exit_code");
    assert_eq!(g.lines("low").len(), 1);
}

#[test]
fn an_indexed_batch_job_sees_its_config_map_and_secret_and_so_does_its_native_form() {
    let g = Sandbox::new();
    let mut template =
        pod("c", "Never", "echo $(WORD) $(cat /conf/name) $JOB_COMPLETION_INDEX >> seen");
    let secret = json!({"secretKeyRef": {"name": "s", "key": "word"}});
    template["spec"]["containers"][0]["env"] = json!([{"name": "WORD", "valueFrom": secret}]);
    template["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "v", "mountPath": "/conf"}]);
    template["spec"]["volumes"] = json!([{"name": "v", "configMap": {"name": "c"}}]);
    let spec = json!({"completions": 2, "completionMode": "Indexed", "template": template});
    let documents = [
        manifest("batch/v1", "Job", spec),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"name": "world"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"word": "aGVsbG8="}}),
    ];
    g.write("job.yaml", documents.map(|document| document.to_string()).join("\n---\n"));
    g.write("native.yaml", g.ok("convert job.yaml").stdout);
    for file in ["job.yaml", "native.yaml"] {
        g.write("seen", "");
        g.ok(&format!("run --on-host {file}"));
        assert_eq!(g.lines("seen"), ["hello world 0", "hello world 1"]);
    }
}

#[test]
fn a_job_set_restarts_whole_and_then_fails() {
    let g = Sandbox::new();
    let entry = |name, script| {
        let job = json!({"backoffLimit": 0, "template": pod("c", "Never", script)});
        json!({"name": name, "template": {"spec": job}})
    };
    let mut second = entry("second", "echo second >> order; exit 1");
    second["dependsOn"] = json!([{"name": "first", "status": "Complete"}]);
    let entries = [entry("first", "echo first >> order"), second];
    let spec = json!({"failurePolicy": {"maxRestarts": 1}, "replicatedJobs": entries});
    assert_ends(&g, manifest("jobset.x-k8s.io/v1alpha2", "JobSet", spec), Failed, "max_restarts");
    assert_eq!(g.lines("order"), ["first", "second", "first", "second"]);
}

#[test]
fn a_flow_runs_templates_and_priority_classes_that_were_applied_earlier() {
    let g = Sandbox::new();
    let flows = json!([{"name": "b", "dependsOn": {"targets": ["a"]}}, {"name": "a"}]);
    g.write(
        "flow.json",
        manifest("flow.volcano.sh/v1alpha1", "JobFlow", json!({"flows": flows})).to_string(),
    );
    g.ok("check flow.json").mentions(&["warning"]);
    g.run("run --on-host flow.json").exits(2).mentions(&["ganger apply"]);

    let template = |name: &str| {
        let spec = json!({"priorityClassName": "high", "tasks": [role("t", 1, &format!("echo {name} >> order"))]});
        let mut template = manifest("flow.volcano.sh/v1alpha1", "JobTemplate", spec);
        template["metadata"]["name"] = name.into();
        template.to_string()
    };
    let class =
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}";
    g.write("stored.yaml", [template("a"), template("b"), class.to_owned()].join("\n---\n"));
    g.ok("apply stored.yaml").mentions(&["a created", "high created"]);
    g.crash_and_restart_server();
    g.ok("run --on-host flow.json");
    assert_eq!(g.lines("order"), ["a", "b"]);
    assert_eq!(g.status("j-b").job.priority, 9);

    g.ok("definition rm jobtemplate a");
    assert_eq!(g.ok("definition ls --json").json::<Vec<Value>>().len(), 2);
}

#[test]
fn a_queue_in_the_same_file_is_applied_first() {
    let g = Sandbox::new();
    let queue = manifest("scheduling.volcano.sh/v1beta1", "Queue", json!({"weight": 3}));
    let job = volcano(json!({"queue": "j", "tasks": [role("a", 1, "true")]}));
    g.write("both.yaml", format!("{job}\n---\n{queue}"));
    g.ok("run --on-host both.yaml");
    assert_eq!(g.queue("j").spec.weight(), 3);
}

#[test]
fn shrink_lets_a_job_for_a_cluster_run_here() {
    let g = Sandbox::new();
    let mut task = role("a", 4, "true");
    let limits = json!({"cpu": 16, "memory": "64Gi", "nvidia.com/gpu": 8});
    task["template"]["spec"]["containers"][0]["resources"] = json!({"limits": limits});
    g.write("manifest.json", volcano(json!({"tasks": [task]})).to_string());
    g.run("run --on-host manifest.json").exits(2).mentions(&["can never start", "--shrink"]);
    g.ok("run --on-host --shrink manifest.json")
        .mentions(&["cpu from 64 to 2", "gpu from 32 to 0"]);
}

#[test]
fn a_cron_job_is_valid_and_is_not_run_by_mistake() {
    let g = Sandbox::new();
    let job = json!({"spec": {"template": pod("c", "Never", "touch ran")}});
    let spec = json!({"schedule": "*/5 * * * *", "jobTemplate": job});
    g.write("cron.json", manifest("batch/v1", "CronJob", spec).to_string());
    g.ok("check cron.json");
    g.run("run --on-host cron.json").exits(2).mentions(&["ganger apply"]);
}

#[test]
#[ignore = "needs upstream's manifests in ../shared/manifests, or $GANGER_TEST_MANIFESTS"]
fn upstream_manifests_are_accepted_and_their_native_forms_are_too() {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/manifests");
    let root = env::var_os("GANGER_TEST_MANIFESTS").map_or_else(beside, PathBuf::from);
    let folders = fs::read_dir(root)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|entry| entry.is_dir());
    let files: Vec<_> = folders
        .flat_map(|entry| fs::read_dir(entry).unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(files.len() >= 55);
    let g = Sandbox::without_server();
    for file in files {
        let file = shlex::try_quote(file.to_str().unwrap()).unwrap();
        let checked: Value = g.ok(&format!("check --json {file}")).json();
        if checked["jobs"] != json!([]) {
            let native = g.ok(&format!("convert {file}")).stdout;
            g.write("native.yaml", &native);
            assert_eq!(g.ok("convert native.yaml").stdout, native, "{file}");
        }
    }
}

#[test]
#[ignore = "needs Podman"]
fn two_volcano_roles_talk_by_host_name_in_containers_across_a_crash_of_the_server() {
    let g = Podman::new();
    let server = "mkdir /www; hostname > /www/index.html; exec httpd -f -p 8080 -h /www";
    let client = "until wget -qO- http://$VC_SERVER_HOSTS:8080; do sleep 0.1; done; \
                  until [ -e /gate/open ]; do sleep 0.05; done; wget -qO- http://j-server-0.j:8080";
    let mut client = role("client", 1, client);
    client["policies"] = json!([{"event": "TaskCompleted", "action": "CompleteJob"}]);
    let spec = &mut client["template"]["spec"];
    spec["volumes"] = json!([{"name": "gate", "hostPath": {"path": g.path("gate")}}]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": "gate", "mountPath": "/gate"}]);
    let mut tasks = [role("server", 1, server), client];
    for task in &mut tasks {
        task["template"]["spec"]["containers"][0]["imagePullPolicy"] = "IfNotPresent".into();
    }
    fs::create_dir(g.path("gate")).unwrap();
    g.write("job.json", volcano(json!({"plugins": {"svc": []}, "tasks": tasks})).to_string());
    let job = g.run("submit job.json").exits(0).text().trim_end().to_owned();

    let answers = || g.ok(&format!("logs {job} client")).output.matches("j-server-0\n").count();
    wait_until("the client to reach the server", || answers() == 1);
    g.crash_and_restart_server();
    g.write("gate/open", "");
    g.ends(&job, Succeeded);
    assert_eq!(answers(), 2);
    assert!(g.replicas(&job).iter().all(|replica| replica.attempts == 1));
    g.assert_nothing_is_left();
}

#[test]
fn a_kind_of_another_project_is_unsupported_and_not_taken_for_a_typo() {
    let g = Sandbox::without_server();
    g.write("ray.json", manifest("ray.io/v1", "RayJob", json!({})).to_string());
    let refused = g.run("check ray.json").exits(2).mentions(&["RayJob", "is not supported"]);
    assert!(!refused.output.contains("did you mean"), "{}", refused.output);
}
