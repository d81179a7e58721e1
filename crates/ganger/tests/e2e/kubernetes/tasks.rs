//! What a task's processes find in a pod, and how they are stopped.

use ganger_api::JobState::{Cancelled, Failed, Succeeded};
use serde_json::json;

use super::rig::Rig;
use crate::{
    harness::{assert_reason, wait_until},
    manifests::{manifest, pod},
};

#[track_caller]
fn wait_for_output(g: &Rig, job: &str, text: &str) {
    wait_until(text, || g.ok(&format!("logs {job}")).text().contains(text));
}

fn batch_job(g: &Rig, script: &str) -> String {
    let spec = json!({"backoffLimit": 0, "template": pod("c", "Never", script)});
    g.submit(&manifest("batch/v1", "Job", spec).to_string())
}

#[test]
#[ignore = "needs Kubernetes"]
fn text_stops_at_a_failed_line_unless_it_is_a_manifests() {
    let g = Rig::new();
    let script = "sh -c 'exit 3'\necho went on";
    let (native, foreign) = (g.start(script, json!({})), batch_job(&g, script));
    assert_reason(&g.ends(&native, Failed).why, "exit_code", &["3"]);
    assert_eq!(g.ok(&format!("logs {native}")).text(), "");
    g.ends_clean(&foreign, Succeeded);
    assert_eq!(g.ok(&format!("logs {foreign}")).text(), "went on\n");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_stop_reaches_the_program_that_a_shell_waits_for_unless_it_is_a_manifests() {
    let g = Rig::new();
    let trainer =
        r#"trap "sleep 1; echo saved; exit 0" TERM; echo up; while :; do sleep 0.2; done"#;
    let script = format!("sh -c '{trainer}'\necho finished");
    let task = json!({"run": script, "grace": "1m", "resources": {"cpu": "0.01"}});
    let native = g.submit(&json!({"tasks": {"t": task}}).to_string());
    let foreign =
        batch_job(&g, &format!("trap 'echo outer; exit 0' TERM; sh -c '{trainer}' & wait"));
    for (job, expected) in [(&native, "saved"), (&foreign, "outer")] {
        wait_for_output(&g, job, "up");
        g.ok(&format!("cancel {job}"));
        g.ends(job, Cancelled);
        let logs = g.ok(&format!("logs {job}"));
        // A shell may remark on a command that the signal ended.
        let lines: Vec<_> = logs.text().lines().filter(|line| *line != "Terminated").collect();
        assert_eq!(lines, ["up", expected]);
    }
    g.namespace.assert_is_empty();
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_task_is_told_what_it_was_given_and_its_shared_memory_follows_that() {
    let g = Rig::new();
    let script = "echo $GANGER_CPUS $GANGER_MEMORY $OMP_NUM_THREADS $PYTHONUNBUFFERED; \
                  head -c 100000000 /dev/zero >/dev/shm/batch; df -m /dev/shm | awk 'END {print $2}'";
    let job = g.start(script, json!({"resources": {"cpu": "0.01", "memory": "256Mi"}}));
    let unlimited = g.start("head -c 100000000 /dev/zero >/dev/shm/batch", json!({}));
    g.ends(&unlimited, Succeeded);
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.ok(&format!("logs {job}")).text(), "1 268435456 1 1\n256\n");
}

/// A container runtime stores a line only at its newline, or when it has about 20 kB.
#[test]
#[ignore = "needs Kubernetes"]
fn a_progress_bar_shows_as_soon_as_the_kubelet_has_it() {
    let g = Rig::new();
    let job =
        g.start(r"printf '\r%40000s' '' | sed 's/ /1/g'; hold on; printf '\rdone\n'", json!({}));
    let follower = g.spawn(&format!("logs -f {job}"));
    follower.wait_for_output("1111");
    g.witness().release("on");
    follower.finish().exits(0).mentions(&["done"]);
    g.ends_clean(&job, Succeeded);
}
