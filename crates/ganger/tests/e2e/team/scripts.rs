//! Teams of shell scripts.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
};

use ganger_api::JobState::{Failed, Running, Succeeded};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_reason, wait_until};

/// In `script`, `t` is `ganger task`, and `$id` the member's. It goes on after a call that fails.
fn submit(g: &Sandbox, fields: &str, script: &str) -> String {
    let ganger = env!("CARGO_BIN_EXE_ganger");
    let run = json!(format!("t() {{ {ganger} task \"$@\"; }}; id=$(t join) || exit\n{script}"));
    g.submit(&format!(
        "tasks: {{m: {{run: {run}, shell: sh, resources: {{cpu: 0.1}}, backoff: 0s, {fields}}}}}"
    ))
}

fn has_reason(g: &Sandbox, job: &str, code: &str) -> bool {
    g.status(job).job.why.reason.as_deref() == Some(code)
}

#[test]
fn wait_returns_only_after_the_slowest_exit_step() {
    let g = Sandbox::new();
    let script = "[ $id = 0 ] && t end; last=$(t epoch --after 0)
        [ $? = 5 ] && sh hold exit-$id && t save $last && echo $id >>saved";
    let job = submit(&g, "replicas: 3, grace: 0s, retries: 1, team: {standbys: 1}", script);
    let mut wait = g.spawn(&format!("wait {job}"));
    // One that dies in its exit step is replaced, and its replacement gets the step.
    g.held("exit-2").kill();
    wait_until("its replacement", || g.lines("exit-2.pids").len() == 2);
    for step in ["exit-0", "exit-1"] {
        g.release(step);
    }
    wait_until("two to be done", || g.status(&job).team.unwrap().done == 2);
    assert!(wait.is_running() && has_reason(&g, &job, "exit_steps"));
    g.run(&format!("suspend {job}")).exits(2).mentions(&["finishing"]);
    g.release("exit-2");
    wait.finish().exits(0);
    assert_eq!(g.sorted_lines("saved"), ["0", "1", "2"]);
    g.assert_nothing_is_reserved();
}

#[test]
fn an_exit_step_that_overruns_fails_the_job() {
    let g = Sandbox::new();
    let job = submit(&g, "team: {exit_timeout: 100ms}", "t end; sh hold for-ever");
    assert_reason(&g.ends(&job, Failed).why, "exit_timeout", &["member 0", "100ms"]);
}

#[test]
fn any_member_may_fail_the_job_and_a_retry_goes_on_from_the_checkpoints() {
    let g = Sandbox::new();
    let script = r#"if [ $(t epoch) = 0 ]; then
            echo kept-$id | t save 0; t barrier 0
            [ $id = 1 ] && t end --failed 'it diverged'
            t epoch --after 1; echo exit-$id >>seen; exit $id
        fi
        t load >>seen"#;
    let job = submit(&g, "replicas: 2, team: true", script);
    assert_reason(&g.ends(&job, Failed).why, "member_failed", &["member 1", "it diverged"]);
    assert_eq!(g.sorted_lines("seen"), ["exit-0", "exit-1"]);
    g.ok(&format!("retry {job}"));
    g.ends(&job, Succeeded);
    assert_eq!(g.sorted_lines("seen")[2..], ["kept-0", "kept-1"]);
}

#[test]
fn a_standby_takes_over_from_a_silent_member_and_finds_its_flags_and_checkpoint() {
    let g = Sandbox::new();
    let script = r#"if [ $id = 0 ]; then
            t flag 0 next hello; t pull 0 1 reply >pulled; t end
        elif [ $GANGER_INDEX = 1 ]; then
            printf before | t save 0; t wait-flag 0 next 0; sh hold for-ever
        else
            echo $id $(t load) $(t wait-flag 0 next 0) $(t neighbours next) | t publish 0 reply
            t epoch --after 0; true
        fi"#;
    let job =
        submit(&g, "replicas: 2, team: {links: {next: ring}, standbys: 1, heartbeat: 5s}", script);
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("pulled"), ["1 before hello 0"]);
    g.ok(&format!("events {job}"))
        .mentions(&["m[1] sent no heartbeat for 5s", "m[2] took over as member 1"]);
}

#[test]
fn a_wait_that_cannot_end_well_ends_at_once() {
    let g = Sandbox::new();
    let job = submit(
        &g,
        "replicas: 2, team: true",
        "[ $id = 1 ] || { t barrier 0 || t pull 0 1 x; } 2>&1",
    );
    g.ends(&job, Failed);
    assert_eq!(g.ok(&format!("logs {job}")).text().matches("member 1 has exited").count(), 2);

    let job = submit(&g, "replicas: 2, team: true", "[ $id = 0 ] || exit 7; t barrier 0");
    assert_reason(&g.ends(&job, Failed).why, "exit_code", &["m[1]", "7"]);
}

#[test]
fn a_member_whose_data_is_no_longer_served_fails() {
    let g = Sandbox::new();
    let job = submit(&g, "team: true", "sh hold first; t epoch --after 0");
    g.held("first");
    let server = g.processes().into_iter().filter(|process| {
        process.is_named("ganger")
            && process.environment().iter().any(|entry| entry.starts_with("GANGER_TEAM="))
    });
    for process in server {
        process.kill();
    }
    g.release("first");
    assert_reason(&g.ends(&job, Failed).why, "exit_code", &["code 3"]);
}

#[test]
fn an_old_epoch_is_refused_and_bad_calls_are_named() {
    let g = Sandbox::new();
    let script = r#"t advance 0
        for call in 'advance 0' 'flag 0 all' 'save 0' 'publish 0 x' 'pull 0 0 x' 'advance 2' \
            'neighbours none' 'pull 1 9 x' "flag 1 all $(printf %0257d 0)"; do t $call; echo $? >>codes; done
        head -c 5000000 /dev/zero | t save 1; t epoch >>codes"#;
    let job = submit(&g, "team: {links: {all: full}}", script);
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("codes").join(" "), "4 4 4 4 4 2 2 2 2 1");
    let said =
        ["epoch 2 has not begun", "no link \"none\"", "no member 9", "256 bytes", "at most 64Ki"];
    g.ok(&format!("logs {job}")).mentions(&said);
    g.run("task join").exits(2).mentions(&["no task with `team`"]);
}

fn status_of(invitation: &Value, token: &str, request: &str) -> u16 {
    let path = invitation["url"].as_str().unwrap().strip_prefix("unix:").unwrap();
    let body = r#"{"seen": 0, "call": "heartbeat"}"#;
    let mut stream = UnixStream::connect(path).unwrap();
    let head = format!("Authorization: Bearer {token}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    str::from_utf8(&status[9..]).unwrap().parse().unwrap()
}

#[test]
fn a_credential_is_good_only_for_its_own_attempt_of_its_own_job() {
    let g = Sandbox::new();
    let script = r#"echo "$GANGER_TEAM" >>invitations; echo secret | t publish 0 x; t address 0 >>addresses; sh hold $GANGER_JOB"#;
    let jobs = [(); 2].map(|()| {
        let job = submit(&g, "retries: 1, team: true", script);
        (g.held(&job), job)
    });
    let invitations: Vec<Value> =
        g.lines("invitations").iter().map(|line| line.parse().unwrap()).collect();
    let [own, other] = [0, 1].map(|at| invitations[at]["token"].as_str().unwrap());
    let status = |token: &str, request| status_of(&invitations[0], token, request);
    assert_eq!(status(own, "POST /v1/team"), 200);
    assert_eq!(status(own, "GET /v1/jobs"), 401);
    let forged =
        format!("{}.{}", other.rsplit_once('.').unwrap().0, own.rsplit_once('.').unwrap().1);
    assert_eq!(status(&forged, "POST /v1/team"), 401);
    assert!(!g.ok(&format!("status --json {}", jobs[0].1)).text().contains(own));

    let mut peer = TcpStream::connect(&g.lines("addresses")[0]).unwrap();
    writeln!(
        peer,
        "{}",
        json!({"key": own, "from": [0, 1], "to": [0, 1], "epoch": 0, "name": "x"})
    )
    .unwrap();
    assert_eq!(std::io::read_to_string(peer).unwrap(), "\"stranger\"\n");

    jobs[0].0.signal(Signal::KILL);
    wait_until("its replacement", || g.lines("invitations").len() == 3);
    assert_eq!(status(own, "POST /v1/team"), 401);
    assert_eq!((status(other, "POST /v1/team"), g.state(&jobs[1].1)), (200, Running));
}
