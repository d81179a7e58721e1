//! Jobs that run from a snapshot, the outputs that they leave, and jobs that supersede others.

mod outputs;

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use ganger_api::JobState::{Cancelled, Failed, Running, Succeeded};
use serde_json::json;

use crate::harness::{Finished, Podman, Sandbox, assert_reason, wait_until};

/// In which `$0` is `ganger`, and git knows nothing of this machine.
#[track_caller]
fn sh(g: &Sandbox, script: &str) -> Finished {
    let git = "export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 XDG_CONFIG_HOME=/dev/null";
    g.spawn_script(&format!("set -e; {git}; {script}")).finish()
}

/// The files in `logs/SHELF/*/`.
fn kept(g: &Sandbox, archives: &str) -> Vec<PathBuf> {
    let within =
        |path| fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    within(g.home.join("logs").join(archives)).flat_map(within).collect()
}

#[test]
fn a_queued_job_sees_the_folder_as_it_was_or_as_a_commit_has_it() {
    let g = Sandbox::new();
    sh(
        &g,
        "mkdir -p repo/app/cache; cd repo; git init -q; printf 'cache/\\n*.log\\n' >.gitignore; \
         cd app; echo 'code export-ignore' >.gitattributes; echo committed >code; ln -s code link; \
         printf '#!/bin/sh\\necho $(ls -A) / $(cat link)\\n' >show; chmod +x show; touch kept.log; \
         git add -f .; git -c user.name=a -c user.email=a@b commit -qm one; \
         echo edited >code; touch new other.log cache/big; \
         for how in --snapshot --snapshot=HEAD; do $0 submit --at 1h $how -- true; done",
    )
    .exits(0);
    g.ok("queue pause default");
    let jobs = sh(
        &g,
        "cd repo/app; for how in --snapshot --snapshot=HEAD; do $0 submit $how -- ./show; done; \
         echo later >code; rm show",
    );
    let jobs = jobs.exits(0);
    assert_eq!(kept(&g, "snapshots").len(), 2, "the same files make the same snapshot");
    g.crash_and_restart_server();
    g.ok("queue resume default");
    let said = jobs.text().lines().map(|job| {
        g.ends(job, Succeeded);
        g.ok(&format!("logs {job}")).output
    });
    assert_eq!(
        said.collect::<Vec<_>>(),
        [
            ".gitattributes code kept.log link new show / edited\n",
            ".gitattributes code kept.log link show / committed\n"
        ]
    );
    sh(&g, "cd repo; $0 submit --snapshot=nowhere -- true").exits(2).mentions(&["is no commit"]);
}

#[test]
fn tasks_share_what_they_add_and_every_attempt_finds_the_snapshot_unchanged() {
    let g = Sandbox::new();
    g.write("code", "original");
    g.write(
        "job.yaml",
        r#"
        tasks:
          build: 'test ! -e built && test ! -e home && cp code built && echo spoilt >code'
          test:
            run: 'echo $(cat code) $(cat built); rm code; [ $GANGER_ATTEMPT = 2 ]'
            after: [build]"#,
    );
    let jobs = [(); 2].map(|()| g.submit_with("--snapshot job.yaml"));
    for job in &jobs {
        g.ends(job, Failed);
        g.ok(&format!("retry {job}"));
        g.ends(job, Succeeded);
        let said = g.ok(&format!("logs {job}/test --all")).output;
        assert_eq!(said.matches("original original\n").count(), 2, "{said}");
    }
    assert!(g.lines("code") == ["original"] && !g.path("built").exists());
}

#[test]
fn no_start_resets_files_under_an_attempt_that_runs() {
    let g = Sandbox::with_server("--cpus 4");
    g.write("code", "original");
    g.write(
        "job.yaml",
        r#"
        tasks:
          pair:
            replicas: 2
            retries: 1
            backoff: 0s
            run: |
              case $GANGER_INDEX.$GANGER_ATTEMPT in
              0.1) echo edited >code; until [ -e retried -a -e joined ]; do sleep 0.02; done; grep -q edited code ;;
              1.1) until grep -q edited code; do sleep 0.02; done; exit 1 ;;
              1.2) touch retried ;;
              *) exit 1 ;;
              esac
          first: until grep -q edited code; do sleep 0.02; done
          other: {run: touch joined, after: first}
          last: {run: grep -q original code, after: [pair, other]}"#,
    );
    g.ok("run --snapshot job.yaml");
}

#[test]
fn a_snapshot_is_uploaded_once_and_goes_with_its_last_job() {
    let g = Sandbox::new();
    let run = || g.ok("run --snapshot --output hold -- true");
    let inodes =
        || Vec::from_iter(kept(&g, "snapshots").iter().map(|path| path.metadata().unwrap().ino()));
    run();
    let first = inodes();
    run();
    g.ok("rm 1");
    g.crash_and_restart_server();
    run();
    assert_eq!((inodes(), first.len(), kept(&g, "outputs").len()), (first.clone(), 1, 2));
    g.ok("rm 2 3");
    let is_empty = |path| fs::read_dir(g.home.join(path)).unwrap().next().is_none();
    wait_until("all of it to go", || {
        kept(&g, "snapshots").is_empty()
            && ["logs/outputs", "logs/scraps", "checkpoints"].into_iter().all(is_empty)
    });

    let job = g.submit_with("--snapshot -- false");
    g.ends(&job, Failed);
    fs::remove_file(&kept(&g, "snapshots")[0]).unwrap();
    g.ok(&format!("retry {job}"));
    assert_reason(&g.ends(&job, Failed).why, "could_not_start", &["no longer has it"]);
}

#[test]
fn a_folder_that_is_too_large_is_refused_with_the_culprit() {
    let g = Sandbox::new();
    fs::create_dir(g.path("data")).unwrap();
    fs::File::create(g.path("data/weights")).unwrap().set_len(2 << 30).unwrap();
    g.run("submit --snapshot -- true").exits(2).mentions(&[
        "1Gi",
        "\"data/weights\" (2",
        ".gitignore",
    ]);
    g.write(".gitignore", "data");
    g.ok("run --snapshot -- test ! -e data");
}

#[test]
fn a_remote_user_has_snapshots_and_outputs_that_no_other_can_reach() {
    let g = Sandbox::with_server("--cpus 2 --listen 127.0.0.1:0");
    let [ann, bob] = ["ann", "bob"].map(|name| g.user(name, "--role submitter"));
    ann.machine.write("code", "ann's");
    ann.ok("run --snapshot --output copy -- cp code copy");
    ann.ok("fetch 1");
    assert_eq!(ann.machine.lines("outputs-1/copy"), ["ann's"]);
    bob.is_refused("fetch 1", &["which is ann's"]);

    let digest = kept(&g, "snapshots")[0].file_name().unwrap().to_str().unwrap()[..64].to_owned();
    let route = format!("/v1/snapshots/{digest}");
    assert_eq!([&ann, &bob].map(|user| user.http(&format!("GET {route}")).0), [200, 404]);
    let (status, reply) = g.http(&format!("PUT {route}"), "something else");
    assert!(status == 400 && reply.contains("its SHA-256 is"), "{reply}");
    let job = json!({"name": "peek", "tasks": {"t": {"run": "cat code"}}});
    let (status, reply) =
        g.http("POST /v1/jobs", &json!({"jobs": [job], "snapshot": digest}).to_string());
    assert!(status == 404 && reply.contains("has uploaded no snapshot"), "{reply}");
}

#[test]
fn a_new_job_supersedes_those_of_its_owner_but_not_of_its_own_file() {
    let g = Sandbox::with_server("--cpus 4 --listen 127.0.0.1:0");
    let others = g.user("ann", "--role submitter").submit("--supersede main -- sleep 600");
    let old = g.submit_with("--supersede main -- sleep 600");
    g.reaches(&old, Running);
    g.write("two.yaml", "{name: a, tasks: {t: sleep 600}}\n---\n{name: b, tasks: {t: sleep 600}}");
    g.ok("submit --supersede main two.yaml");
    assert_reason(&g.ends(&old, Cancelled).why, "superseded", &["job 3 (a)"]);
    for job in [&others, "a", "b"] {
        g.reaches(job, Running);
    }
}

#[test]
#[ignore = "needs Podman"]
fn containers_of_any_user_share_the_working_folder_with_the_host() {
    let g = Podman::new();
    fs::create_dir(g.path("app")).unwrap();
    g.write("app/code", "original");
    g.write(
        "app/job.yaml",
        r#"
        tasks:
          build: {image: busybox, container: {user: "1000"}, run: "pwd >where; cp code built; echo x >code", outputs: where}
          test: {after: [build], run: "cmp code built"}"#,
    );
    g.run_in("app", "run --snapshot job.yaml").exits(0);
    g.ok("fetch 1");
    assert_eq!(g.lines("outputs-1/where"), ["/ganger/work"]);
    g.assert_nothing_is_left();
}
