//! Tasks with init steps, several processes and files, run on the host.

use ganger_api::JobState::{Cancelled, Succeeded};

use crate::harness::Sandbox;

#[test]
fn dependants_wait_for_init_steps_to_end() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          server: {init: [sh hold init; touch prepared], run: sh hold server, sidecar: true}
          client: {run: test -e prepared, after: {server: ready}}",
    );
    g.held("init");
    g.crash_and_restart_server();
    g.release("init");
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("init.pids").len(), 1);
}

#[test]
fn a_cancel_ends_every_process_of_a_pod() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          pod:
            grace: 100ms
            init: [{run: sh hold all, sidecar: true}]
            processes: [sh hold all, trap '' TERM; sh hold all]",
    );
    let all = g.all_held("all", 3);
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
    assert!(all.iter().all(|process| !process.is_alive()));
}

#[test]
fn a_job_for_containers_runs_on_the_host_when_asked() {
    let g = Sandbox::new();
    g.write(
        "job.yaml",
        "
        files: {conf: {note: 'replica $(@index) writes to /out'}}
        tasks:
          t:
            image: absent
            mounts: [{at: /etc/app, files: conf}, {at: /out, host: results, create: true}]
            run: cp /etc/app/note /out/",
    );
    g.ok("run --on-host job.yaml");
    let [note] = g.lines("results/note").try_into().unwrap();
    let real = note.strip_prefix("replica 0 writes to ").unwrap();
    assert_eq!(std::fs::canonicalize(real).unwrap(), g.path("results").canonicalize().unwrap());
}

#[test]
fn a_runtime_that_does_not_work_is_no_runtime() {
    let g = Sandbox::new();
    g.write("job.yaml", "tasks: {t: {image: any, run: touch ran}}");
    let script = r#"GANGER_CONTAINER_RUNTIME=false "$0" run job.yaml"#;
    g.spawn_script(script).finish().exits(2).mentions(&["false does not work", "--on-host"]);
    assert!(!g.path("ran").exists());
}

#[test]
#[ignore = "needs OpenSSH"]
fn each_job_has_its_own_ssh_keys() {
    let g = Sandbox::new();
    let job = r#"
        on_host: true
        files: {ssh: {id: {text: $(@ssh private), mode: 600}, id.pub: $(@ssh public)}}
        tasks:
          t:
            image: absent
            replicas: 2
            mounts: [{at: /keys, files: ssh}]
            run: test "$(ssh-keygen -y -f /keys/id)" = "$(cat /keys/id.pub)" && echo $(cat /keys/id.pub) >>keys"#;
    for _ in 0..2 {
        g.ends(&g.submit(job), Succeeded);
    }
    let keys = g.lines("keys");
    assert!(keys[0] == keys[1] && keys[1] != keys[2] && keys[2] == keys[3], "{keys:?}");
}
