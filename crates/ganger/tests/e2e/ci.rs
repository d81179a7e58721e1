//! What CI wants: a throwaway server, a JUnit report and slot numbers. Also `update` and `usage`.

use std::fs;

use ganger_api::{JobState, Usage};
use rustix::process::Signal;

use crate::harness::{Process, Sandbox, assert_mentions, assert_reason, wait_until};

fn is_clean(g: &Sandbox) -> bool {
    let folder = g.path("ganger-ephemeral-").display().to_string();
    let is_its =
        |process: Process| process.environment().iter().any(|entry| entry.contains(&folder));
    let is_left = |entry: fs::DirEntry| entry.path().display().to_string().starts_with(&folder);
    !Process::all().any(is_its) && !fs::read_dir(g.path("")).unwrap().flatten().any(is_left)
}

#[test]
fn an_ephemeral_run_leaves_nothing_however_it_ends() {
    let g = Sandbox::without_server();
    let script = "touch $GANGER_CHECKPOINT_DIR/x; echo $GANGER_CHECKPOINT_DIR; exit 4";
    g.run(&format!("run --ephemeral -- sh -c '{script}'"))
        .exits(4)
        .mentions(&["ganger-ephemeral-"]);
    assert!(is_clean(&g) && !g.home.exists());

    g.write("both.yaml", "{kind: service, name: db, run: sh hold db}\n---\ntasks: {t: sh hold t}");
    let run = g.spawn("run --ephemeral both.yaml");
    let (task, service) = (g.held("t"), g.held("db"));
    assert!(!is_clean(&g));
    run.signal(Signal::KILL);
    wait_until("all to be gone", || is_clean(&g) && !task.is_alive() && !service.is_alive());
}

#[test]
fn a_junit_report_has_each_replica_and_keeps_text_as_text() {
    let g = Sandbox::new();
    let tasks = r#"{t: {each: [ok, '<b>&"'], run: 'printf "]]>\033\n"; [ $GANGER_ITEM = ok ]'}, later: {run: x, after: [t]}}"#;
    g.write("ci.yaml", format!("tasks: {tasks}"));
    g.run("run --junit missing/report.xml ci.yaml").exits(2).mentions(&["missing/report.xml"]);
    g.run("run --junit report.xml missing.yaml").exits(2);
    assert!(g.jobs().is_empty() && !g.path("report.xml").exists());
    g.run("run --junit report.xml ci.yaml").exits(1);
    assert_mentions(
        &g.lines("report.xml").concat(),
        &[
            r#"<testsuite name="ci" tests="3" failures="1" errors="0" skipped="1""#,
            r#"classname="ci.t" name="t[0] ok""#,
            r#"name="t[1] &#60;b&#62;&#38;&#34;""#,
            r#"<failure message="exited with code 1">]]&#62;\u{1b}</failure>"#,
            "<skipped message=",
        ],
    );
}

#[test]
fn running_replicas_never_share_a_slot_number() {
    let g = Sandbox::new();
    let script = "mkdir slot-$GANGER_SLOT && echo $GANGER_SLOT >>slots && sh hold t && rmdir slot-$GANGER_SLOT";
    let job =
        g.submit_with(&format!("--replicas 60 --parallelism 2 --cpu 0.1 -- sh -c '{script}'"));
    g.all_held("t", 2);
    g.crash_and_restart_server();
    g.ok(&format!("update {job} --parallelism 3"));
    g.all_held("t", 3);
    g.release("t");
    g.ok(&format!("wait {job}"));
    let mut slots = g.sorted_lines("slots");
    slots.dedup();
    assert_eq!(slots, ["0", "1", "2"]);
}

#[test]
fn a_live_job_is_moved_and_cut_short_and_its_use_outlives_it() {
    let g = Sandbox::new();
    g.write(
        "queues.yaml",
        "{kind: queue, name: lab}\n---\n{kind: queue, name: tiny, ceiling: {cpu: 1}}",
    );
    g.ok("apply queues.yaml");
    let job = g.submit_with("--cpu 2 -- sh hold t");
    g.held("t");
    g.run(&format!("update {job} --queue tiny --priority 3"))
        .exits(2)
        .mentions(&["ceiling of queue tiny"]);
    g.run(&format!("update {job} --parallelism 2")).exits(2).mentions(&["arrays"]);
    assert_eq!(g.status(&job).job.priority, 0);
    g.ok(&format!("update {job} --queue lab"));
    g.ok("usage").mentions(&["lab", "cpu=2"]);
    g.ok(&format!("update {job} --timeout 1ms"));
    assert_reason(&g.ends(&job, JobState::Failed).why, "timeout", &["1ms"]);
    g.ok(&format!("rm {job}"));
    g.crash_and_restart_server();
    let [Usage { queue, attempts: 1, cpu_seconds, holds, .. }] =
        &g.ok("usage --json").json::<Vec<_>>()[..]
    else {
        panic!("there is not one row, of one attempt");
    };
    assert!(queue.as_str() == "lab" && *cpu_seconds > 0.0 && holds.is_empty());
}
