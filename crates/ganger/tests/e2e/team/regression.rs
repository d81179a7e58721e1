//! The crate's example, which must give the same totals whatever is killed.

use std::path::{Path, PathBuf};

use ganger_api::Event;

use crate::harness::{Podman, Sandbox};

pub const JOB: &str = include_str!("../../../../task/examples/regression.yaml");
pub const PROGRAM_IN_JOB: &str = "target/debug/examples/regression";

pub fn program() -> PathBuf {
    let program = Path::new(env!("CARGO_BIN_EXE_ganger")).with_file_name("examples/regression");
    assert!(program.exists(), "build the example first: cargo build --workspace --examples");
    program
}

pub fn totals() -> String {
    (0..=10).map(|epoch| format!("{}\n", epoch * 105)).collect()
}

fn submit(g: &Sandbox, sabotage: &str) -> String {
    let job = JOB.replace(PROGRAM_IN_JOB, program().to_str().unwrap());
    g.submit(&format!("{job}env: {{SABOTAGE: {}}}", serde_json::json!(sabotage)))
}

/// Returns the kinds of the job's events.
fn gives_the_totals(g: &Sandbox, job: &str) -> Vec<String> {
    g.ok(&format!("wait {job}"));
    assert_eq!(printed(g, job), totals());
    g.assert_nothing_is_reserved();
    let events = g.ok(&format!("events --json {job}"));
    events.text().lines().map(|line| serde_json::from_str::<Event>(line).unwrap().kind).collect()
}

/// With the name of the replica taken off each line.
pub fn printed(g: &Sandbox, job: &str) -> String {
    let logs = g.ok(&format!("logs {job}"));
    logs.text().lines().map(|line| format!("{}\n", line.rsplit(' ').next().unwrap())).collect()
}

fn count(kinds: &[String], kind: &str) -> usize {
    kinds.iter().filter(|seen| *seen == kind).count()
}

#[test]
fn with_no_faults() {
    let g = Sandbox::new();
    let kinds = gives_the_totals(&g, &submit(&g, "true"));
    assert_eq!(count(&kinds, "attempt_failed") + count(&kinds, "took_over"), 0);
}

#[test]
fn with_the_root_killed_on_entering_an_epoch_and_between_saving_and_advancing() {
    let g = Sandbox::new();
    let kill = "case $MEMBER/$EPOCH/$POINT in 0/1/entered|0/4/saved) mkdir $POINT 2>&- && kill -9 $PPID;; esac";
    let kinds = gives_the_totals(&g, &submit(&g, kill));
    assert_eq!(count(&kinds, "attempt_failed"), 2);
}

#[test]
fn with_workers_killed_at_random() {
    let g = Sandbox::new();
    // About 3 times in 100, at each of three points.
    let kill = "[ $MEMBER != 0 ] && [ $(od -An -N1 -tu1 /dev/urandom) -lt 8 ] && kill -9 $PPID";
    let kinds = gives_the_totals(&g, &submit(&g, kill));
    assert!(count(&kinds, "attempt_failed") > 0);
}

#[test]
fn with_the_server_killed() {
    let g = Sandbox::new();
    let job = submit(
        &g,
        "case $MEMBER/$EPOCH/$POINT in 0/[37]/entered|0/10/saved) sh hold at-$EPOCH;; esac",
    );
    for gate in ["at-3", "at-7", "at-10"] {
        g.held(gate);
        g.kill_server();
        g.release(gate);
        g.start_server();
    }
    assert_eq!(count(&gives_the_totals(&g, &job), "attempt_failed"), 0);
}

#[test]
#[ignore = "needs root and Podman"]
fn in_containers() {
    let g = Podman::new();
    let libraries = ["/lib", "/lib64"].into_iter().filter(|folder| Path::new(folder).exists());
    let mut mounts: Vec<_> = libraries.map(|folder| format!("{folder}:{folder}:ro")).collect();
    mounts.push(format!("{}:/regression:ro", program().display()));
    let job = JOB.replace(PROGRAM_IN_JOB, "/regression").replace("replicas: 15", "replicas: 3");
    let kill = "[ $GANGER_INDEX/$GANGER_ATTEMPT/$EPOCH = 1/1/2 ] && kill -9 $PPID";
    let job = g.submit(&format!(
        "{job}    image: busybox\n    mounts: {mounts:?}\nenv: {{SABOTAGE: {kill:?}}}"
    ));
    g.ok(&format!("wait {job}"));
    assert_eq!(
        printed(&g, &job),
        (0..=10).map(|epoch| format!("{}\n", epoch * 3)).collect::<String>()
    );
    g.ok(&format!("events {job}")).mentions(&["node[1] "]);
    g.assert_nothing_is_left();
}
