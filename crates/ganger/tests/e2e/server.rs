//! Starting the server, and what it keeps to itself.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use ganger_api::JobState::{Failed, Succeeded};

use crate::harness::{Finished, Running, Sandbox, wait_until};

#[test]
fn many_commands_at_once_start_one_server() {
    let g = Sandbox::without_server();
    let submits: Vec<_> = (0..16).map(|_| g.spawn("submit -- sh -c 'echo ran >> trace'")).collect();
    let finished: Vec<Finished> =
        submits.into_iter().map(|submit| submit.finish().exits(0)).collect();
    let jobs: BTreeSet<_> = finished.iter().map(|submit| submit.text().trim_end()).collect();
    assert_eq!(jobs.len(), 16);
    g.ok(&format!("wait {}", Vec::from_iter(jobs).join(" ")));
    assert_eq!(g.lines("trace").len(), 16);

    let pid = g.server().pid;
    wait_until("one server to be left", || {
        let mut servers = g.processes();
        servers.retain(|process| process.is_named("ganger"));
        servers.iter().map(|server| server.pid).eq([pid])
    });
}

#[test]
fn a_server_started_on_demand_holds_none_of_its_starters_pipes() {
    let g = Sandbox::without_server();
    let script = g.spawn_script(r#"job=$("$0" submit -- sh hold t 2>&1 3>&1) && echo returned"#);
    script.finish().exits(0).mentions(&["returned"]);
    g.held("t");
}

#[test]
fn check_and_the_server_commands_start_no_server() {
    let g = Sandbox::without_server();
    g.write("job.yaml", "tasks: {t: 'true'}");
    g.ok("check job.yaml");
    g.run("server stop");
    g.run("server status").exits(3);
    assert_eq!(g.processes(), []);
}

#[test]
fn a_second_server_is_refused_and_the_first_goes_on() {
    let g = Sandbox::new();
    let pid = g.server().pid;
    g.run("serve").exits(3).mentions(&["already"]);
    assert_eq!(g.server().pid, pid);
}

#[test]
fn a_submit_that_is_sent_again_makes_one_job() {
    let g = Sandbox::new();
    let request = serde_json::json!({
        "key": "sent-twice",
        "folder": g.path(""),
        "jobs": [{"name": "once", "tasks": {"t": {"run": "echo ran >> trace"}}}],
    })
    .to_string();
    let unread = g.send("POST /v1/jobs", &request);
    wait_until("the first request to arrive", || !g.jobs().is_empty());
    drop(unread);
    let job = g.ends("once", Succeeded);
    for _ in 0..2 {
        let (status, reply) = g.http("POST /v1/jobs", &request);
        assert!(status < 300 && reply.contains(&format!(r#""{}""#, job.id)), "{status} {reply}");
        g.crash_and_restart_server();
    }
    assert_eq!((g.jobs().len(), g.lines("trace").len()), (1, 1));
}

#[test]
fn the_captured_environment_reaches_the_task_and_no_reply() {
    const SECRET: &str = "correct-horse-battery";
    let g = Sandbox::new();
    for capture in [true, false] {
        g.write(
            "job.yaml",
            format!("{{capture_env: {capture}, tasks: {{t: echo \"<$TOKEN>\" >> trace; exit 1}}}}"),
        );
        Running::start(g.command("run job.yaml").env("TOKEN", SECRET)).finish().exits(1);
        let job = g.ends("job", Failed).id;
        for command in
            ["status job", "tasks job", "why job", "events job", "logs job", "ls", "server status"]
        {
            for line in [command.to_owned(), format!("{command} --json")] {
                assert!(!g.ok(&line).output.contains(SECRET), "{line}");
            }
        }
        let (status, reply) = g.http(&format!("GET /v1/jobs/{job}"), "");
        assert!(status == 200 && !reply.contains(SECRET), "{reply}");
    }
    assert_eq!(g.lines("trace"), [&format!("<{SECRET}>"), "<>"]);
}

#[test]
fn the_state_folder_and_socket_are_private_whatever_the_umask() {
    let g = Sandbox::without_server();
    g.spawn_script(r#"umask 0; "$0" run -- echo hello"#).finish().exits(0);
    for name in ["", "socket", "store.db"] {
        let mode = fs::metadata(g.home.join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name:?} has mode {mode:o}");
    }
}
