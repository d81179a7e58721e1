//! What the cluster cuts short is no success, though a pod's status may call it one.

use ganger_api::JobState::{Failed, Succeeded};
use serde_json::{Value, json};

use super::rig::{Namespace, Rig, kubeconfig, kubectl, wait_long};
use crate::{
    harness::{assert_reason, wait_for},
    manifests::{manifest, pod},
};

const EXITS_CLEANLY_WHEN_STOPPED: &str = "trap 'exit 0' TERM; note up; hold never";

/// A batch Job that allows no failure. `change` edits the spec of its pod.
fn batch_job(g: &Rig, name: &str, script: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut template = pod("c", "Never", &g.witness().script(script));
    change(&mut template["spec"]);
    let mut job = manifest("batch/v1", "Job", json!({"backoffLimit": 0, "template": template}));
    job["metadata"]["name"] = name.into();
    g.submit(&job.to_string())
}

#[track_caller]
fn fails_once(g: &Rig, job: &str, code: &str, words: &[&str]) {
    wait_long("the job to end", || g.state(job).is_final());
    g.ends(job, Failed);
    let replica = g.replica(job);
    assert_reason(&replica.latest.why, code, words);
    assert_eq!(replica.attempts, 1);
}

fn wait_for_all_pods_to_end(g: &Rig) {
    wait_long("the pods to end", || {
        let has_ended =
            |pod: &Value| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        g.namespace.pods().iter().all(has_ended)
    });
}

/// It fails once the task has made the file.
fn live() -> Value {
    json!({"run": ["test", "!", "-e", "/tmp/sick"], "every": "1s", "timeout": "1m", "failures": 1})
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_failed_probe_fails_a_task_that_then_exits_with_0() {
    let g = Rig::new();
    let sick = |code| format!("trap 'exit {code}' TERM; touch /tmp/sick; hold never");
    let native = [0, 143].map(|code| g.start(&sick(code), json!({"live": live()})));
    let beside = json!([{"run": g.witness().script("hold never")}]);
    let with_another = g.start(&sick(0), json!({"live": live(), "processes": beside}));
    let healthy = g.start("true", json!({"live": live()}));
    let probed = |name, kind: &str, code| {
        batch_job(&g, name, &sick(code), |spec| {
            let passes_until_sick = json!({"command": ["test", "!", "-e", "/tmp/sick"]});
            let exec = if kind == "startupProbe" {
                json!({"command": ["false"]})
            } else {
                passes_until_sick
            };
            spec["containers"][0][kind] = json!({
                "exec": exec, "periodSeconds": 1, "failureThreshold": 3, "timeoutSeconds": 60,
            });
        })
    };
    let (startup, coded) =
        (probed("startup", "startupProbe", 0), probed("coded", "livenessProbe", 7));

    for job in native.iter().chain([&with_another]) {
        fails_once(&g, job, "unhealthy", &["Liveness probe failed"]);
    }
    fails_once(&g, &startup, "unhealthy", &["Startup probe failed"]);
    fails_once(&g, &coded, "exit_code", &["7"]);
    g.ends_clean(&healthy, Succeeded);
}

#[test]
#[ignore = "needs Kubernetes"]
fn what_is_cut_short_while_no_controller_runs_is_told_from_what_ended_by_itself() {
    let g = Rig::new();
    let once = || json!({"on_lost": "fail"});
    let [deleted, forgotten] = [(); 2].map(|()| g.start(EXITS_CLEANLY_WHEN_STOPPED, once()));
    let done = g.start("note up; hold down", once());
    let script = "trap 'exit 0' TERM; note up; hold down; touch /tmp/sick; hold never";
    let sick = g.start(script, json!({"live": live()}));
    let late = batch_job(&g, "late", EXITS_CLEANLY_WHEN_STOPPED, |spec| {
        spec["activeDeadlineSeconds"] = 3600.into();
    });
    g.witness().wait_for_notes(5);

    g.kill_server();
    g.witness().release("down");
    let pods_of = |job: &str| format!("pods -l ganger.dev/job={job}");
    let name_of =
        |job| g.namespace.kubectl(&format!("get {} -o name", pods_of(job))).text().to_owned();
    let sooner = json!({"spec": {"activeDeadlineSeconds": 1}});
    g.namespace.kubectl(&format!("patch {} -p '{sooner}'", name_of(&late).trim()));
    g.namespace.kubectl(&format!("delete {} --wait=false", pods_of(&deleted)));
    g.namespace.kubectl(&format!("delete {} --wait=false", pods_of(&forgotten)));
    wait_for_all_pods_to_end(&g);
    g.namespace.kubectl("delete pods --all --wait=false");
    // As if its kubelet had sent so many events that it dropped that of the kill.
    let name = name_of(&forgotten).trim().replace("pod/", "");
    let event = |reason| {
        let line = format!(
            "get events -o name --field-selector involvedObject.name={name},reason={reason}"
        );
        wait_for(reason, || {
            Some(g.namespace.kubectl(&line).text().trim().to_owned())
                .filter(|text| !text.is_empty())
        })
    };
    g.namespace.kubectl(&format!("delete {}", event("Killing")));
    g.namespace.kubectl(&format!("patch {} -p '{}'", event("Started"), json!({"count": 25})));
    g.start_server();

    fails_once(&g, &deleted, "evicted", &["its pod was deleted"]);
    fails_once(&g, &sick, "unhealthy", &["Liveness probe failed"]);
    fails_once(&g, &late, "timeout", &["activeDeadlineSeconds"]);
    fails_once(&g, &forgotten, "lost", &["may have been cut short", "dropping events"]);
    g.ends_clean(&done, Succeeded);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_over_its_storage_limit_has_failed_whatever_it_exits_with() {
    let g = Rig::new();
    let limited = |name, script: &str| {
        batch_job(&g, name, script, |spec| {
            spec["containers"][0]["resources"] = json!({"limits": {"ephemeral-storage": "2Mi"}});
        })
    };
    let fill =
        |code| format!("trap 'exit {code}' TERM; head -c 4000000 /dev/zero >/big; hold never");
    let over = [limited("clean", &fill(0)), limited("killed", &fill(143))];
    let within = limited("within", "true");
    for job in over {
        fails_once(&g, &job, "storage_limit", &["2Mi"]);
    }
    g.ends_clean(&within, Succeeded);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_that_its_kubelet_preempts_is_evicted_though_it_exits_with_0() {
    let g = Rig::with(Namespace::alone(), &kubeconfig(), "");
    let cpus = kubectl("get node node-1 -o jsonpath={.status.allocatable.cpu}").exits(0);
    let there = json!({"selector": {"kubernetes.io/hostname": "node-1"}});
    let job = g.start(EXITS_CLEANLY_WHEN_STOPPED, json!({"on_lost": "fail", "placement": there}));
    g.witness().wait_for_notes(1);
    let mut critical = manifest("v1", "Pod", pod("c", "Never", "true")["spec"].take());
    critical["spec"]["nodeName"] = "node-1".into();
    critical["spec"]["priorityClassName"] = "system-node-critical".into();
    critical["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpus.text()}});
    g.namespace.apply(critical);
    fails_once(&g, &job, "evicted", &["preempted"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_process_that_is_killed_for_memory_fails_its_task_from_any_container() {
    let g = Rig::new();
    // containerd misses a kill that comes before it has begun to watch the container.
    let outlive = g.witness().script(
        "hold watched; dd if=/dev/zero of=/dev/null bs=200M count=1 || note killed; hold on",
    );
    let limited = |run: &str, is_sidecar: bool| json!([{"run": run, "memory_limit": "40Mi", "sidecar": is_sidecar}]);
    let jobs = [
        g.start(&outlive, json!({"resources": {"memory": "40Mi"}})),
        g.start("true", json!({"init": limited(&outlive, false)})),
        g.start("hold on", json!({"init": limited(&format!("{outlive}; hold never"), true)})),
        g.start("hold never", json!({"init": limited("exec tail /dev/zero", true)})),
    ];
    for job in &jobs[..3] {
        let line = format!("get pods -l ganger.dev/job={job} -o jsonpath={{..running.startedAt}}");
        wait_long("a container to run", || !g.namespace.kubectl(&line).text().is_empty());
    }
    g.witness().release("watched");
    g.witness().wait_for_notes(3);
    g.witness().release("on");
    for job in jobs {
        fails_once(&g, &job, "out_of_memory", &[]);
    }
    g.namespace.assert_is_empty();
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_new_timeout_reaches_a_pod_and_a_deadline_that_cannot_be_raised_is_named() {
    let g = Rig::new();
    let job = batch_job(&g, "j", EXITS_CLEANLY_WHEN_STOPPED, |spec| {
        spec["activeDeadlineSeconds"] = 600.into();
    });
    g.witness().wait_for_notes(1);
    let task = format!("{job}/{}", g.replica(&job).task);
    g.ok(&format!("update {task} --timeout 1h")).mentions(&["activeDeadlineSeconds", "10m"]);
    g.ok(&format!("suspend {job}"));
    g.ok(&format!("resume {job}"));
    g.witness().wait_for_notes(2);
    assert_eq!(g.namespace.pods()[0]["spec"]["activeDeadlineSeconds"], 3600);
    g.ok(&format!("update {task} --timeout 1ms"));
    g.ends_clean(&job, Failed);
    assert_reason(&g.replica(&job).latest.why, "timeout", &["after 1ms"]);
}
