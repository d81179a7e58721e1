//! What a task has from its submitter, and what a server must not have from its starter.

use std::{fs, os::unix::fs::PermissionsExt};

use ganger_api::JobState;

use crate::harness::{Process, Sandbox};

const SETTINGS: &str = "umask; cat /proc/self/limits";

#[track_caller]
fn output_of(g: &Sandbox, script: &str) -> String {
    g.spawn_script(script).finish().exits(0).text().to_owned()
}

#[test]
fn a_task_has_its_submitters_umask_and_limits_and_the_next_task_does_not() {
    let g = Sandbox::unprivileged();
    g.write("steps.yaml", format!("tasks: {{t: {{init: [touch early], run: '{SETTINGS}'}}}}"));
    for setup in
        ["umask 077; ulimit -n 200; ulimit -St 1000", "umask 002; ulimit -Sn 300", "umask 022"]
    {
        let by_hand = output_of(&g, &format!("{setup}; {SETTINGS}"));
        assert_eq!(output_of(&g, &format!("{setup}; $0 run -- sh -c '{SETTINGS}'")), by_hand);
        assert_eq!(
            output_of(&g, &format!("{setup}; $0 run steps.yaml")).replace("t | ", ""),
            by_hand
        );
    }
    assert_eq!(fs::metadata(g.path("early")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_job_keeps_those_through_a_restart_and_a_retry() {
    let g = Sandbox::new();
    g.spawn_script("umask 027; $0 run --name j -- sh -c 'umask >>seen; false'").finish().exits(1);
    g.crash_and_restart_server();
    g.spawn_script("umask 0; $0 retry j; $0 wait j").finish().exits(1);
    assert_eq!(g.lines("seen"), ["0027", "0027"]);
}

#[test]
fn a_stored_job_has_nothing_of_whoever_applied_it_or_started_the_server() {
    let seen_after = |setup: &str| {
        let g = Sandbox::without_server();
        g.write("t.yaml", format!("{{kind: template, tasks: {{t: '{SETTINGS}'}}}}"));
        let run = "$0 apply t.yaml >&2; job=$($0 trigger t); $0 wait $job >&2; $0 logs $job";
        output_of(&g, &format!("{setup}; {run}"))
    };
    assert_eq!(seen_after("umask 0; ulimit -Sn 99; ulimit -St 1000"), seen_after("umask 077"));
}

#[test]
fn a_server_started_on_demand_has_none_of_its_starters_variables() {
    let g = Sandbox::without_server();
    fs::create_dir(&g.home).unwrap();
    fs::write(g.home.join("config.yaml"), "gpus: 4").unwrap();
    output_of(&g, "CUDA_VISIBLE_DEVICES=0 TZ=Pacific/Chatham $0 ls");
    let server = g.server();
    assert_eq!(server.resources.iter().find(|resource| resource.name == "gpu").unwrap().total, 4.0);
    g.write("nightly.yaml", "{schedule: '0 3 * * *', tasks: {t: 'true'}}");
    g.ok("apply nightly.yaml");
    assert!(!g.ok("status nightly --json").output.contains("Chatham"));
    let environment = Process::find(server.pid).unwrap().environment();
    assert!(!environment.iter().any(|entry| entry.contains("Chatham")), "{environment:?}");
}

#[test]
fn a_server_in_the_foreground_keeps_to_its_starters_gpus() {
    let g = Sandbox::without_server();
    let server = g.spawn_script("CUDA_VISIBLE_DEVICES=3 exec $0 serve --gpus 4");
    server.wait_for_output("ready");
    assert_eq!(g.ok("run --gpu 1 -- sh -c 'echo $CUDA_VISIBLE_DEVICES'").text(), "3\n");
    g.stop_server();
}

#[test]
fn an_ephemeral_server_has_its_starters_variables() {
    let g = Sandbox::without_server();
    g.write("of-keeper", "tr '\\0' '\\n' </proc/$PPID/environ");
    let seen = output_of(&g, "CUDA_VISIBLE_DEVICES=3 $0 run --ephemeral -- sh of-keeper");
    assert!(seen.lines().any(|entry| entry == "CUDA_VISIBLE_DEVICES=3"), "{seen}");
}

#[test]
fn a_starters_priorities_bind_no_later_submitter() {
    let g = Sandbox::unprivileged();
    g.stop_server();
    output_of(
        &g,
        "echo 900 >/proc/self/oom_score_adj; nice -n 19 ionice -c 3 env --ignore-signal=CHLD $0 ls",
    );
    let seen = output_of(&g, "$0 run -- sh -c 'nice; ionice; cat /proc/self/oom_score_adj'");
    assert!(
        seen.starts_with(&output_of(&g, "nice")) && !seen.contains("idle") && !seen.contains("900"),
        "{seen}"
    );
}

#[test]
fn a_task_cannot_outlive_its_job_by_passing_for_a_server() {
    let g = Sandbox::new();
    g.ok("run -- sh -c 'cp /bin/sh ganger; GANGER_DETACHED=1 ./ganger hold t & until [ -s t.pids ]; do sleep 0.01; done'");
    assert_eq!(Process::find(g.lines("t.pids")[0].parse().unwrap()), None);
}

#[test]
fn a_starters_hard_limit_binds_no_later_submitter() {
    let g = Sandbox::unprivileged();
    g.stop_server();
    output_of(&g, "ulimit -n 100; $0 submit --name early -- sh hold early");
    let early = g.held("early");
    assert_eq!(output_of(&g, "$0 run -- sh -c 'ulimit -Hn'"), output_of(&g, "ulimit -Hn"));
    assert!(early.is_alive());
    g.release("early");
    g.ends("early", JobState::Succeeded);
}

#[test]
fn a_server_that_a_task_starts_outlives_that_task_with_its_own_jobs() {
    let (outer, inner) = (Sandbox::new(), Sandbox::without_server());
    let submit = format!(
        "cd {}; GANGER_HOME={} {} submit --name inner -- sh hold inner",
        inner.path("").display(),
        inner.home.display(),
        env!("CARGO_BIN_EXE_ganger")
    );
    outer.write("starter", submit + "; sh hold outer");
    let job = outer.submit_with("--memory 300Mi -- sh starter");
    let (task, server) = (inner.held("inner"), inner.server());
    inner.held("outer");
    outer.ok(&format!("cancel --force --wait {job}"));
    outer.ok("run -- true");
    assert!(task.is_alive());
    assert_eq!(inner.server().pid, server.pid);
    let memory = server.resources.iter().find(|resource| resource.name == "memory").unwrap();
    assert!(memory.total > f64::from(300 << 20), "it took the task's limit for the machine's");
    inner.release("inner");
    inner.ends("inner", JobState::Succeeded);
    drop(inner);
}

#[test]
fn the_program_is_position_independent() {
    const SHARED_OBJECT: [u8; 2] = 3u16.to_ne_bytes();
    let mut header = [0; 18];
    std::io::Read::read_exact(
        &mut fs::File::open(env!("CARGO_BIN_EXE_ganger")).unwrap(),
        &mut header,
    )
    .unwrap();
    assert_eq!(header[16..], SHARED_OBJECT);
}
