//! Snapshots and outputs, which the controller moves in and out of pods.

use std::{fs, os::unix::fs::symlink};

use ganger_api::JobState::{Cancelled, Failed};
use serde_json::json;

use super::rig::{Rig, wait_long};
use crate::harness::assert_reason;

#[test]
#[ignore = "needs Kubernetes"]
fn a_job_runs_from_its_snapshot_and_leaves_outputs_however_it_ends() {
    let g = Rig::new();
    let noise: Vec<_> = (0..2 << 20).map(|_| fastrand::u8(..)).collect();
    fs::create_dir(g.path("app")).unwrap();
    g.write("app/data", &noise);
    symlink("data", g.path("app/link")).unwrap();
    let script = "mkdir out; cp link out/copy; ln out/copy out/hard; ln -s /etc out/etc; \
                  echo $GANGER_ATTEMPT >'a b.txt'; echo spoilt >data; note ran; hold end; exit 3";
    let fields = json!({
        "outputs": ["out", "*.txt", "out/etc/*"], "workdir": "app", "container": {"user": "1000"},
        "image": "busybox", "retries": 1, "backoff": "0s",
    });
    g.write("job.json", json!({"tasks": {"t": g.namespace.task(script, fields)}}).to_string());
    let job = g.submit_with("--snapshot job.json");
    g.write("app/data", "edited");

    // The task ends while no controller runs.
    g.witness().wait_for_notes(1);
    g.kill_server();
    g.witness().release("end");
    wait_long("its container to end", || {
        g.namespace.pods()[0]["status"].to_string().contains("\"exitCode\":3")
    });
    g.start_server();
    assert_reason(&g.ends_clean(&job, Failed).why, "exit_code", &["code 3"]);
    for attempt in ["1", "2"] {
        g.ok(&format!("fetch {job} --attempt {attempt} --to {attempt}")).mentions(&["4 files"]);
        let read = |name| fs::read(g.path(attempt).join(name)).unwrap();
        assert!(read("out/copy") == noise && read("out/hard") == noise);
        assert!(g.path(attempt).join("out/etc").is_symlink());
        assert_eq!(g.lines(&format!("{attempt}/a b.txt")), [attempt]);
    }
    g.ok(&format!("logs {job}")).mentions(&["no output matches \"out/etc/*\""]);

    let deep = "d=$(printf %0200d 0); mkdir -p $d/$d/$d/$d/$d/$d; touch $d/$d/$d/$d/$d/$d/f";
    let job = g.start(deep, json!({"outputs": "."}));
    assert_reason(&g.ends_clean(&job, Failed).why, "outputs", &["more than 1024 bytes"]);

    let job = g.start(
        "trap '' TERM; echo half >log; note deaf; hold ever",
        json!({"outputs": "log", "grace": "5s"}),
    );
    g.witness().wait_for_notes(3);
    g.ok(&format!("cancel {job}"));
    g.ends_clean(&job, Cancelled);
    g.ok(&format!("fetch {job} --to got"));
    assert_eq!(g.lines("got/log"), ["half"]);
}
