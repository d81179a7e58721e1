//! A task's `log`, and `--log`.

use std::os::unix::fs::MetadataExt;

use ganger_api::JobState::{Failed, Succeeded};

use crate::harness::{Sandbox, assert_reason, wait_until};

#[test]
fn each_replica_appends_both_streams_to_its_own_file_as_it_runs() {
    let g = Sandbox::new();
    let job = g.submit(
        r#"
        env: {OUT: logs}
        tasks:
          t:
            each: [a b, ../up, $OUT]
            log: $OUT/${GANGER_JOB}/$(GANGER_ITEM).log
            resources: {cpu: 0.1}
            retries: 1
            backoff: 0s
            run: if [ $GANGER_ATTEMPT = 1 ]; then echo "$GANGER_ITEM" >&2; false; fi; echo again; sh hold t
        "#,
    );
    for (file, item) in [("a b", "a b"), ("__/up", "../up"), ("$OUT", "$OUT")] {
        wait_until(file, || g.lines(&format!("logs/{job}/{file}.log")) == [item, "again"]);
    }
    g.release("t");
    g.ends(&job, Succeeded);
    assert_eq!(g.ok(&format!("logs {job}/t/0")).text(), "again\n");
}

#[test]
fn the_file_is_whole_when_the_job_ends_and_has_the_submitters_umask() {
    let g = Sandbox::new();
    g.spawn_script("umask 027; $0 run --log out.log -- seq 100000 >printed").finish().exits(0);
    assert_eq!(g.lines("out.log").len(), 100_000);
    assert_eq!(g.lines("out.log"), g.lines("printed"));
    assert_eq!(g.path("out.log").metadata().unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_path_that_cannot_serve_is_named() {
    let g = Sandbox::new();
    g.run("submit --log '$GANGER_INDX.log' -- true")
        .exits(2)
        .mentions(&["GANGER_INDX is not among"]);
    g.run("submit --log '$(date +%s)' -- true").exits(2).mentions(&["log: a `$` must begin"]);
    g.run("submit --replicas 2 --log '$GANGER_ITEM.log' -- true")
        .exits(2)
        .mentions(&["GANGER_ITEM"]);
    g.run("submit --log logs/ -- true").exits(2).mentions(&["must name a file"]);
    g.run("run --pty --log out -- true").exits(2).mentions(&["--log"]);
    assert!(g.jobs().is_empty());

    g.spawn_script("mkfifo fifo").finish().exits(0);
    for path in ["fifo", "hold/below"] {
        let job = g.submit_with(&format!("--log {path} -- touch ran"));
        assert_reason(&g.ends(&job, Failed).why, "could_not_start", &["cannot open its log", path]);
    }
    assert!(!g.path("ran").exists());
    g.run("run --workdir typo --log out -- true").exits(126).mentions(&["typo\" does not exist"]);
    assert!(!g.path("typo").exists());
}

#[test]
fn the_path_may_name_an_item_that_an_earlier_task_finds() {
    let g = Sandbox::new();
    let found = "{each: {from: find}, log: $GANGER_ITEM.log, run: echo hello}";
    let job = g.submit(&format!("tasks: {{find: 'echo a >$GANGER_ITEMS', use: {found}}}"));
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("a.log"), ["hello"]);
}
