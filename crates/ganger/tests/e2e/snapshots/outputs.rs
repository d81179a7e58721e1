//! `outputs`, and `ganger fetch`.

use std::{fs, os::unix::fs::symlink};

use ganger_api::JobState::{Cancelled, Failed};

use crate::harness::{Sandbox, assert_reason, wait_until};

#[test]
fn each_attempt_leaves_its_outputs_even_if_it_fails() {
    let g = Sandbox::new();
    g.write(
        "job.yaml",
        r#"
        tasks:
          build: {run: "mkdir -p out/deep; echo built >out/deep/app", outputs: [out, missing]}
          test:
            run: "echo $GANGER_INDEX.$GANGER_ATTEMPT >report.xml; false"
            replicas: 2
            parallelism: 1
            retries: 1
            backoff: 0s
            outputs: "*.xml"
          other: "true""#,
    );
    g.run("run --snapshot job.yaml").exits(1).mentions(&["no output matches \"missing\""]);
    g.ok("fetch 1").mentions(&["3 files", "outputs-1"]);
    let files = ["build/out/deep/app", "test/0/report.xml", "test/1/report.xml"];
    assert_eq!(
        files.map(|file| g.lines(&format!("outputs-1/{file}")).concat()),
        ["built", "0.2", "1.2"]
    );
    g.ok("fetch 1/test/1 --attempt 1 --to here");
    assert_eq!(g.lines("here/report.xml"), ["1.1"]);
    g.run("fetch 1/other").exits(2).mentions(&["declares no `outputs`"]);
    g.run("run --output ../up -- true").exits(2).mentions(&["within the working folder"]);
}

#[test]
fn what_a_killed_task_had_written_is_kept() {
    let g = Sandbox::new();
    let job = g.submit(
        "tasks: {t: {run: \"trap '' TERM; echo half >log; sleep 600\", grace: 10ms, outputs: log}}",
    );
    wait_until("the task to write", || g.lines("log") == ["half"]);
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
    g.ok(&format!("fetch {job} --to got"));
    assert_eq!(g.lines("got/log"), ["half"]);
}

#[test]
fn outputs_that_are_too_large_fail_the_task() {
    let g = Sandbox::new();
    let job = g.submit_with("--output big -- truncate -s 2G big");
    assert_reason(&g.ends(&job, Failed).why, "outputs", &["1Gi", "\"big\""]);
}

#[test]
fn no_link_is_followed_on_the_way_in_or_out() {
    let g = Sandbox::new();
    for name in ["private", "work", "got"] {
        fs::create_dir(g.path(name)).unwrap();
    }
    g.write("private/key", "secret");
    g.ok("run --workdir work --output up/key --output key --output out -- sh -c \
          'ln -s ../private up; ln -s up/key key; mkdir out; echo mine >out/key'");
    symlink("../private", g.path("got/out")).unwrap();
    g.ok("fetch 1 --to got").mentions(&["2 files"]);
    assert!(g.path("got/key").is_symlink() && !g.path("got/up").exists());
    assert_eq!([g.lines("got/out/key"), g.lines("private/key")], [["mine"], ["secret"]]);
}

#[test]
fn an_output_that_cannot_be_read_fails_the_task_and_the_others_are_kept() {
    let g = Sandbox::unprivileged();
    g.ok("run -- sh -c 'mkdir -p out runs/a; touch out/open out/shut; chmod 0 out/shut runs/a'");
    let job = g.submit_with("--output out -- true");
    assert_reason(&g.ends(&job, Failed).why, "outputs", &["may not read \"out/shut\""]);
    g.ok(&format!("fetch {job} --to got"));
    assert!(g.path("got/out/open").exists());

    let job = g.submit_with("--output 'runs/*/model' -- true");
    assert_reason(&g.ends(&job, Failed).why, "outputs", &["may not read \"runs/a\""]);
    g.ok("run --output '**/model' -- true").mentions(&["may not look for outputs in \"runs/a\""]);
    g.ok("run -- chmod 700 runs/a");
}
