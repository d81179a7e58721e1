//! Tasks with images, under a real Podman.

use std::fs;

use ganger_api::JobState::{Cancelled, Failed, Succeeded};

use crate::harness::{
    Podman, Process, Running, assert_mentions, assert_reason, wait_for, wait_until,
};

/// Waits for a container that has the sandbox at `/work` to make this file there.
fn await_file(g: &Podman, name: &str) {
    wait_until(name, || g.path(name).exists());
}

fn log(g: &Podman, part: &str) -> String {
    g.ok(&format!("logs {part}")).output
}

#[test]
#[ignore = "needs Podman"]
fn tasks_talk_by_name_and_outlive_the_server() {
    let g = Podman::new();
    let job = g.submit(
        r#"
        tasks:
          web:
            image: busybox
            replicas: 2
            sidecar: true
            hostnames: ["w$(@index).site.svc"]
            ports: {http: 80}
            ready: {http: "http://$(@host):$(@port http)/name"}
            run: hostname >/tmp/name; exec httpd -f -h /tmp
          client:
            image: busybox
            after: {web: ready}
            mounts: [".:/work"]
            run: |
              touch /work/up; until [ -e /work/go ]; do sleep 0.05; done
              echo $GANGER_ADDR_WEB_HTTP $(hostname) $(wget -qO- w0.site.svc/name w1/name) >>/work/said"#,
    );
    await_file(&g, "up");
    g.kill_server();
    g.write("go", "");
    await_file(&g, "said");
    g.start_server();
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    assert_eq!(g.lines("said"), ["w0.site.svc:80,w1.site.svc:80 client-0 w0 w1"]);
}

#[test]
#[ignore = "needs Podman"]
fn a_restarted_replica_keeps_its_name_and_checkpoint() {
    let g = Podman::new();
    let job = g.submit(
        r#"
        tasks:
          flaky:
            image: busybox
            sidecar: true
            retries: 1
            backoff: 10ms
            container: {user: "1000"}
            run: |
              cd $GANGER_CHECKPOINT_DIR; echo $GANGER_ATTEMPT >>count
              [ $GANGER_ATTEMPT = 2 ] && exec httpd -f -p 8000
              nc -l -p 7000; exit 1
          client:
            image: busybox
            run: |
              until nc flaky 7000; do sleep 0.05; done 2>/dev/null
              until wget -qO- flaky:8000/count; do sleep 0.05; done 2>/dev/null"#,
    );
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    assert_eq!(log(&g, &format!("{job} client")), "1\n2\n");
}

#[test]
#[ignore = "needs Podman"]
fn containers_go_when_those_that_watch_them_are_killed() {
    let g = Podman::new();
    let victims: [&[&str]; 3] = [
        &["ganger-runner"],
        &["ganger-keeper"],
        &["ganger-super", "ganger-keeper", "ganger-runner"],
    ];
    for victims in victims {
        let job = g.submit(
            "
            tasks:
              t:
                image: busybox
                on_lost: fail
                mounts: ['.:/work']
                processes: [sleep 600, touch /work/up; sleep 600]",
        );
        await_file(&g, "up");
        fs::remove_file(g.path("up")).unwrap();
        let runner = wait_for("the runner", || {
            // A child has the runner's name until it executes a program.
            let has_keeper = |process: &Process| {
                process.parent().is_some_and(|parent| parent.is_named("ganger-keeper"))
            };
            g.processes()
                .into_iter()
                .find(|process| process.is_named("ganger-runner") && has_keeper(process))
        });
        let line: Vec<_> =
            std::iter::successors(Some(runner), |process| process.parent()).take(3).collect();
        let is_victim = |process: &Process| victims.iter().any(|name| process.is_named(name));
        line.into_iter().rev().filter(is_victim).for_each(Process::kill);
        g.ends(&job, Failed);
        g.assert_nothing_is_left();
        assert_reason(&g.replica(&job).latest.why, "lost", &["died"]);
    }
}

#[test]
#[ignore = "needs Podman"]
fn a_lost_attempt_gives_its_address_back() {
    let g = Podman::new();
    let job = g.submit(
        "
        tasks:
          peer: {image: busybox, run: sleep 600, sidecar: true}
          t:
            image: busybox
            after: {peer: ready}
            mounts: ['.:/work']
            run: hostname -i >>/work/ips; [ $GANGER_ATTEMPT = 2 ] || sleep 600",
    );
    wait_until("the first attempt", || !g.lines("ips").is_empty());
    let is_its_shell = |process: &Process| process.environment().contains(&"GANGER_TASK=t".into());
    let inside = g.processes().into_iter().find(is_its_shell);
    let mut line = std::iter::successors(inside, |process| process.parent());
    line.find(|process| process.is_named("ganger-keeper")).unwrap().kill();
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    let [first, second] = g.lines("ips").try_into().unwrap();
    assert_eq!(first, second);
}

#[test]
#[ignore = "needs Podman"]
fn a_cancel_signals_containers_and_then_kills_them() {
    let g = Podman::new();
    let job = g.submit(
        "
        tasks:
          deaf:
            image: busybox
            grace: 1s
            mounts: ['.:/work']
            run: trap '' TERM; touch /work/deaf; sleep 600
          plain: {image: busybox, grace: 1h, mounts: ['.:/work'], run: touch /work/plain; exec sleep 600}
          saver:
            image: busybox
            grace: 1h
            stop_signal: SIGUSR1
            mounts: ['.:/work']
            run: exec 2>/dev/null; trap 'echo saved; exit' USR1; touch /work/saver; while :; do sleep 0.05; done",
    );
    for name in ["deaf", "plain", "saver"] {
        await_file(&g, name);
    }
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
    g.assert_nothing_is_left();
    let code = |task| g.replica(&format!("{job}/{task}")).latest.exit_code;
    assert_eq!([code("deaf"), code("plain")], [Some(137), Some(143)]);
    assert_eq!(log(&g, &format!("{job} saver")), "saved\n");
}

#[test]
#[ignore = "needs Podman"]
fn failures_have_their_exact_causes() {
    let g = Podman::new();
    let job = g.submit(
        "
        max_failures: 10
        tasks:
          code: {image: busybox, run: exit 125}
          killed: {image: busybox, run: kill -9 $$, resources: {memory: 32Mi}}
          memory: {image: busybox, run: [tail, /dev/zero], resources: {memory: 32Mi}}
          child: {image: busybox, run: 'tail /dev/zero || true', resources: {memory: 32Mi}}
          image: {image: localhost/absent}
          program: {image: busybox, run: [no-such-program]}
          mount: {image: busybox, run: 'true', mounts: ['absent:/data']}
          user: {image: busybox, run: 'true', container: {user: stranger}}",
    );
    g.ends(&job, Failed);
    g.assert_nothing_is_left();
    for (task, code, part) in [
        ("code", 125, "125"),
        ("killed", 137, "137"),
        ("memory", 137, "memory"),
        ("child", 137, "memory"),
        ("image", 126, "cannot get the image localhost/absent"),
        ("program", 127, r#""no-such-program" was not found in the image"#),
        ("mount", 126, r#"cannot mount "/data""#),
        ("user", 126, "stranger"),
    ] {
        let attempt = g.replica(&format!("{job}/{task}")).latest;
        assert_mentions(attempt.why.message.as_deref().unwrap(), &[part]);
        assert_eq!(attempt.exit_code, Some(code), "{attempt:?}");
    }
}

#[test]
#[ignore = "needs Podman"]
fn a_container_has_its_mounts_and_files_and_only_its_own_variables() {
    let g = Podman::new();
    fs::create_dir(g.path(r#"a,b:"c"#)).unwrap();
    g.write(r#"a,b:"c/input"#, "input\n");
    let job = g.submit(
        r#"
        files: {conf: {sub/key: {text: "key of $(@host)\n", mode: 600}}}
        tasks:
          t:
            image: busybox
            container: {user: "1000"}
            workdir: /shared
            env: {LINES: "one\ntwo", HOME: /elsewhere, PATH: /bin}
            mounts:
              - {host: 'a,b:"c', at: "/in,put", read_only: true}
              - {files: conf, at: /etc/conf}
              - {folder: shared, at: /shared}
            init: [echo from init >note, {run: pwd, workdir: /not/in/image}]
            run: |
              cat /in,put/input /etc/conf/sub/key note
              stat -c '%a %u' /etc/conf/sub/key
              grep -c '/in,put .* ro,' /proc/mounts
              echo "$LINES $HOME ${CONTAINERS_CONF-unset} ${GANGER_HOME-unset}""#,
    );
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    let expected = "/not/in/image\ninput\nkey of t-0\nfrom init\n600 1000\n1\none\ntwo /elsewhere unset unset\n";
    assert_eq!(log(&g, &job), expected);
}

#[test]
#[ignore = "needs Podman"]
fn the_processes_of_an_attempt_share_loopback_and_memory() {
    let g = Podman::new();
    let job = g.submit(
        "
        tasks:
          t:
            image: busybox
            mounts: [{folder: shm, at: /dev/shm, in_memory: true}]
            init:
              - {run: 'httpd -f -p 127.0.0.1:81 -h /dev/shm', sidecar: true, ready: {tcp: 81}}
              - run: hostname >/dev/shm/name; touch /tmp/own; sleep 600
                sidecar: true
                ready: {run: test -e /tmp/own}
            run: wget -qO- 127.0.0.1:81/name; stat -f -c %T /dev/shm",
    );
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    assert_eq!(log(&g, &job), "t-0\ntmpfs\n");
}

#[test]
#[ignore = "needs Podman"]
fn tasks_on_the_host_and_in_containers_reach_each_other() {
    let g = Podman::new();
    g.write("name", "outer\n");
    let job = g.submit(
        "
        tasks:
          inner:
            image: busybox
            run: echo inner >/tmp/name; exec httpd -f -h /tmp
            sidecar: true
            ports: {http: 80}
            ready: {tcp: http}
          outer:
            run: exec busybox httpd -f -p $GANGER_PORT_HTTP
            sidecar: true
            ports: [http]
            ready: {tcp: http}
          a: {run: busybox wget -qO- $GANGER_ADDR_INNER_HTTP/name, after: {inner: ready}}
          b: {image: busybox, run: wget -qO- $GANGER_ADDR_OUTER_HTTP/name, after: {outer: ready}}",
    );
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    assert_eq!(["a", "b"].map(|task| log(&g, &format!("{job} {task}"))), ["inner\n", "outer\n"]);
}

#[test]
#[ignore = "needs Podman"]
fn a_sidecar_container_that_ends_runs_again() {
    let g = Podman::new();
    let job = g.submit(
        r#"
        files: {conf: {key: {text: k, mode: 400}}}
        tasks:
          pod:
            image: busybox
            backoff: 10ms
            mounts: [{at: /work, folder: work}, {at: /conf, files: conf}]
            init:
              - name: proxy
                sidecar: true
                run: mkdir /work/once && exit 3; exec httpd -f -p 8000 -h /conf
            run: until wget -qO- 127.0.0.1:8000/key; do sleep 0.05; done 2>/dev/null"#,
    );
    g.ends(&job, Succeeded);
    g.assert_nothing_is_left();
    assert_mentions(&log(&g, &job), &["sidecar `proxy` exited with code 3, and runs again"]);
}

/// Notes each pull. Podman itself is left to refuse the short names that it lacks, and a full
/// one is only tagged.
const PULLER: &str = r#"#!/bin/sh
[ "$1" = pull ] || exec podman "$@"
echo "$3" >>"$HOME/pulls"
case $3 in
    docker.io/*) exec podman tag localhost/busybox "$3" ;;
    hub-new:16 | team/new) exec podman "$@" ;;
esac"#;

#[test]
#[ignore = "needs Podman"]
fn short_names_lead_to_docker_hub_unless_the_image_was_built_here() {
    let g = Podman::new();
    g.write("puller", PULLER);
    // Not written by this process, whose forks could still hold it open when it is executed.
    g.spawn_script("install puller podman-puller").finish().exits(0);
    g.podman("tag localhost/busybox docker.io/library/hub-stale:latest");
    g.podman("tag localhost/busybox docker.io/library/hub-kept:1");
    g.write(
        "job.yaml",
        "
        tasks:
          t:
            init:
              - {image: 'hub-new:16', run: ['true']}
              - {image: team/new, run: ['true']}
              - {image: 'hub-kept:1', run: ['true']}
              - {image: hub-stale, container: {pull: always}, run: ['true']}
              - {image: localhost/busybox, container: {pull: always}, run: ['true']}
              - {image: busybox, container: {pull: always}, run: ['true']}
            image: busybox
            run: ['true']",
    );
    let mut run = g.command("run job.yaml");
    run.envs(g.env()).env("GANGER_CONTAINER_RUNTIME", g.path("podman-puller"));
    Running::start(&mut run).finish().exits(0);
    let expected = [
        "hub-new:16",
        "docker.io/library/hub-new:16",
        "team/new",
        "docker.io/team/new",
        "hub-stale",
    ];
    assert_eq!(g.lines("pulls"), expected);
}
