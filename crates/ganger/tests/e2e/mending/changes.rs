//! `retry` and `update` with changes, ranges of replicas, and memory that grows.

use ganger_api::{
    JobState::{Cancelled, Failed, Succeeded},
    UpdatedJob,
};

use super::NEEDS_100_MIB;
use crate::harness::{Sandbox, assert_reason, wait_until};

const PIPELINE: &str = r#"
name: sweep
tasks:
  prepare: echo prepare >> ran
  train:
    run: echo "train $GANGER_ITEM $GANGER_CPUS $KEPT" >> ran; [ $GANGER_INDEX = 0 ] || [ -n "${MENDED-}" ]
    each: [a, b, c, d]
    after: prepare
  report: {run: 'echo "report $GANGER_CPUS" >> ran', after: train}
"#;

fn failed_pipeline(g: &Sandbox) {
    g.write("job.yaml", PIPELINE);
    g.spawn_script("KEPT=kept $0 run --label team=x --env ONCE=1 job.yaml").finish().exits(1);
    g.write("ran", "");
}

#[test]
fn a_retry_changes_the_tasks_that_failed_and_runs_only_what_is_left() {
    let g = Sandbox::new();
    failed_pipeline(&g);
    for (line, cause) in [
        ("sweep --cpu 99", "99"),
        ("sweep --memory 12", "too few"),
        ("sweep --timeout 0s", "timeout"),
        ("sweep/train/2-4", "no replica 4"),
        ("sweep/train/3-1", "3,10-19"),
        ("sweep/prepare --cpu 2", "nothing"),
    ] {
        g.run(&format!("retry {line}")).exits(2).mentions(&[cause]);
    }
    assert_eq!(g.status("sweep").job.run, 1);

    g.ok("retry sweep/train/3,0-1 --env MENDED=yes --cpu 2")
        .mentions(&["run 2, with cpu=2 for train"]);
    g.ends("sweep", Failed);
    assert_eq!(g.sorted_lines("ran"), ["train b 2 kept", "train d 2 kept"]);
    g.ok("wait sweep/train/0-1,3");
    g.run("wait sweep/train/1-3").exits(1).mentions(&["train[2]"]);
    assert_eq!(
        Vec::from_iter(g.replicas("sweep/train/3,0-1").iter().map(|one| one.index)),
        [0, 1, 3]
    );

    g.ok("why sweep/train/1-2").mentions(&["succeeded", "exited with code 1"]);

    g.write("ran", "");
    g.crash_and_restart_server();
    let retried: UpdatedJob = g.ok("retry sweep --cpu 0.5 --json").json();
    assert_eq!(retried.changed_tasks, ["train".parse().unwrap()]);
    g.ends("sweep", Succeeded);
    assert_eq!(g.lines("ran"), ["train c 1 kept", "report 1"]);
}

#[test]
fn an_edited_file_keeps_what_has_succeeded_and_may_add_to_it() {
    let g = Sandbox::new();
    failed_pipeline(&g);
    let retry = |edit: &str| {
        g.write("edited.yaml", edit);
        g.run("retry sweep --wait --file edited.yaml")
    };
    retry(&PIPELINE.replace("[a, b,", "[b, a,")).exits(2).mentions(&["train[0] has succeeded"]);
    retry(&PIPELINE.replace("report:", "other:")).exits(2).mentions(&["report", "missing"]);
    retry(&PIPELINE.replace("each:", "eech:")).exits(2).mentions(&["edited.yaml", "`each`"]);
    retry(&format!("{PIPELINE}---{}", PIPELINE.replace("sweep", "b")))
        .exits(2)
        .mentions(&["one job"]);

    let mended = PIPELINE
        .replace("name: sweep", "env: {MENDED: yes}")
        .replace("c, d]", "C, d, e]")
        .replace("tasks:", "tasks:\n  plot: {run: echo plot >> ran, after: report}");
    retry(&mended).exits(0).mentions(&["the job had the variable ONCE"]);
    let trained = ["C", "b", "d", "e"].map(|item| format!("train {item} 1 kept"));
    assert_eq!(g.sorted_lines("ran"), [&["plot".into(), "report 1".into()], &trained[..]].concat());
    let job = g.status("sweep").job;
    assert_eq!((job.replicas.succeeded, job.labels["team"].as_str()), (8, "x"));
}

#[test]
fn only_the_owner_changes_what_runs() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    let ann = g.user("ann", "--role submitter");
    let bob = g.user("bob", "--role submitter");
    let job = ann.submit("-- false");
    g.ends(&job, Failed);
    g.write("other.yaml", "tasks: {main: 'true'}");
    for change in ["--env A=b", "--file other.yaml"] {
        g.run(&format!("retry {job} {change}")).exits(2).mentions(&["only its owner, ann"]);
    }
    bob.is_refused(&format!("retry {job} --cpu 2"), &["ann's"]);
    g.run(&format!("retry {job} --cpu 2 --wait")).exits(1);
    ann.ok(&format!("retry {job} --file {} --wait", g.path("other.yaml").display()));
}

#[test]
fn a_task_timeout_limits_each_attempt_and_a_retry_can_lift_it() {
    let g = Sandbox::new();
    let job = g.submit_with("--task-timeout 50ms -- sh hold t");
    assert_reason(&g.ends(&job, Failed).why, "timeout", &["main", "50ms"]);
    g.ok(&format!("retry {job} --timeout 1h")).mentions(&["own timeout of 50ms still binds"]);
    g.ends(&job, Failed);
    g.release("t");
    g.ok(&format!("retry {job} --task-timeout 1h --wait"));
}

#[test]
fn memory_grows_for_the_replica_that_ran_out_or_by_a_retry() {
    let g = Sandbox::new();
    g.write("work", NEEDS_100_MIB);
    let job = g.submit(
        "tasks: {t: {run: sh work, replicas: 2, resources: {memory: 32Mi}, memory_growth: 2}}",
    );
    g.ends(&job, Succeeded);
    assert_eq!(g.sorted_lines("given"), ["0 128", "0 32", "0 64", "1 32"]);

    let job = g.submit_with("--memory 32Mi -- sh work");
    assert_reason(&g.ends(&job, Failed).why, "out_of_memory", &[]);
    g.ok(&format!("retry {job} --memory 128Mi --wait"));

    g.write("bad.yaml", "tasks: {t: {run: x, memory_growth: 1}}");
    g.run("check bad.yaml").exits(2).mentions(&["more than 1", "needs a `memory`"]);
}

#[test]
fn an_update_reaches_the_replicas_that_wait_and_a_range_cancels_some() {
    let g = Sandbox::new();
    let script = "echo $GANGER_INDEX $GANGER_CPUS $GANGER_MEMORY >> ran; sh hold t";
    let job = g.submit_with(&format!("--replicas 6 --cpu 2 --memory 100MB -- sh -c '{script}'"));
    g.held("t");
    g.run(&format!("update {job} --memory 2Gi")).exits(2).mentions(&["2Gi"]);
    g.ok(&format!("update {job} --cpu 1 --memory 200MB"))
        .mentions(&["cpu=1 memory=200MB for main"]);
    g.ok(&format!("cancel {job}/main/1,3-4 --wait"));
    g.crash_and_restart_server();
    g.release("t");
    g.ends(&job, Cancelled);
    assert_eq!(g.sorted_lines("ran"), ["0 2 100000000", "2 1 200000000", "5 1 200000000"]);
    g.run(&format!("update {job} --cpu 2")).exits(2).mentions(&["`retry`"]);

    let kept = g.status(&job).job.expires_at;
    g.ok(&format!("update {job} --ttl 30d"));
    assert!(g.status(&job).job.expires_at > kept);
    g.ok(&format!("update {job} --ttl 0s"));
    wait_until("the job to expire", || g.jobs().is_empty());
}

#[test]
fn logs_of_a_range_have_only_its_replicas() {
    let g = Sandbox::new();
    g.ok("run --name four --replicas 4 --parallelism 1 -- sh -c 'echo $GANGER_INDEX'");
    let logs = g.ok("logs four/main/3,0-1 --follow");
    assert_eq!(logs.text(), "main[0] | 0\nmain[1] | 1\nmain[3] | 3\n");
    g.run("logs four/main/3-4").exits(2).mentions(&["no replica 4"]);
}
