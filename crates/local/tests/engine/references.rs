//! References, ports and mounts, on the host.

use std::fs;

use ganger_engine::{AllocationId, AttemptId, Effect, Exit, Start, log::Stream::Stdout};
use serde_json::{Value, json};

use crate::rig::{GATE, Rig};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        references_are_replaced_only_where_the_author_wrote_them,
        replicas_agree_on_their_ports_and_keep_them,
        a_foreign_pod_gets_no_port_variables,
        mounts_on_the_host_are_real_folders,
        folders_last_as_long_as_they_say,
        a_missing_mount_is_named,
    ]
}

fn run_job(rig: &mut Rig, id: u64, job: Value) -> Exit {
    let start = rig.describe_job(id, id, job);
    rig.apply([Effect::Start(start)]);
    rig.ended(id).exit
}

fn on_host(task: Value) -> Value {
    json!({"name": "job", "on_host": true, "tasks": {"t": task}})
}

fn references_are_replaced_only_where_the_author_wrote_them() {
    let mut rig = Rig::new();
    let words = "$(OWN) $(JOB) $(GANGER_ITEM) $(@host gone/3) $(@ip) $(@restarts) $$(@job) $(@no)";
    let task = json!({"run": ["echo", words], "env": {"OWN": "$(@index+5)"}, "each": ["$(@job)"]});
    let job = json!({"name": "job", "env": {"JOB": "$(@job)"}, "tasks": {"t": task}});
    let start = Start { restarts: 2, ..rig.describe_job(1, 1, job) };
    rig.apply([Effect::Start(start)]);
    rig.ended(1);
    assert_eq!(rig.output(1, Stdout), "5 $(@job) $(@job) 127.0.0.1 127.0.0.1 2 $(@job) $(@no)\n");
}

fn replicas_agree_on_their_ports_and_keep_them() {
    let mut rig = Rig::new();
    let run = format!(
        "echo $GANGER_PORT_A $GANGER_PORT_B_2 $PEER $GANGER_ADDR_T_A >seen$GANGER_INDEX.$GANGER_ATTEMPT
         [ $GANGER_INDEX = 1 ] || {GATE}"
    );
    let ports = json!({"a": "any", "b-2": "any"});
    let env = json!({"PEER": "$(@port t/1/b-2)"});
    let first = rig.describe(1, 1, json!({"run": run, "replicas": 2, "ports": ports, "env": env}));
    rig.apply([Effect::Start(first.clone())]);
    let seen = rig.line("seen0.1");
    let port: u16 = seen.split(' ').next().unwrap().parse().unwrap();
    let shared = format!("{} 127.0.0.1:{port},127.0.0.1:{}", port + 3, port + 2);
    assert_eq!(seen, format!("{port} {} {shared}", port + 1));
    for number in 1..=3 {
        if number == 3 {
            rig.open_gate();
            rig.ended(1);
        }
        let attempt = AttemptId(u64::from(number) + 1);
        let allocation = AllocationId(2);
        rig.apply([Effect::Start(Start {
            attempt,
            allocation,
            index: 1,
            number,
            ..first.clone()
        })]);
        rig.ended(attempt.0);
        let expected = format!("{} {} {shared}", port + 2, port + 3);
        assert_eq!(rig.line(&format!("seen1.{number}")), expected);
    }
}

fn a_foreign_pod_gets_no_port_variables() {
    let mut rig = Rig::new();
    let run = "echo ${GANGER_PORT_A-none} ${GANGER_ADDR_T_A-none} $GANGER_TASK";
    rig.run(1, json!({"run": run, "ports": {"a": "any"}, "kubernetes": {}}));
    assert_eq!(rig.output(1, Stdout), "none none t\n");
}

fn mounts_on_the_host_are_real_folders() {
    let mut rig = Rig::new();
    fs::create_dir(rig.path("my data; $x")).unwrap();
    fs::write(rig.path("my data; $x/input"), "input\n").unwrap();
    let mounts = json!([
        {"at": "/ganger-test/data", "host": "my data; $x"},
        {"at": "/ganger-test/work/", "folder": "work", "in_memory": true},
        {"at": "/ganger-test/bin", "files": "set"},
        {"at": "/ganger-test/raw", "files": "set", "sub_path": "sub/raw"},
    ]);
    let mut job = on_host(json!({
        "image": "absent",
        "mounts": mounts,
        "workdir": "/ganger-test/work/sub",
        "env": {"RAW": "/ganger-test/raw"},
        "init": [{"run": "cp /ganger-test/data/input . && pwd >$HERE/work"}, {"run": "ls input", "workdir": "/nowhere/else"}],
        "run": ["/ganger-test/bin/tool"],
    }));
    job["env"] = json!({"HERE": rig.dir.path()});
    let tool = "#!/bin/sh\ncat /ganger-test/work/sub/input $RAW; echo $(@job)";
    let tool = json!({"text": "exit 1", "on_host": tool, "mode": "755"});
    job["files"] = json!({"set": {"tool": tool, "sub/raw": {"base64": "cmF3Cg=="}}});
    fs::write(rig.path("input"), "").unwrap();
    assert_eq!(run_job(&mut rig, 1, job), Exit::Code(0));
    assert_eq!(rig.output(1, Stdout), "input\ninput\nraw\n1\n");
    assert!(!fs::exists(rig.line("work")).unwrap() && !fs::exists("/ganger-test").unwrap());
}

fn folders_last_as_long_as_they_say() {
    let mut rig = Rig::new();
    let mounts = ["attempt", "replica", "job", "forever"]
        .map(|lasts| json!({"at": format!("/{lasts}"), "folder": "f", "lasts": lasts}));
    let run =
        "for it in /attempt /replica /job /forever; do printf x >>$it/n; cat $it/n; echo; done";
    let job = on_host(json!({"image": "absent", "mounts": mounts, "run": run, "replicas": 2}));
    let first = rig.describe_job(1, 1, job.clone());
    for (id, index) in [(1, 0), (2, 1), (3, 0)] {
        rig.apply([Effect::Start(Start { attempt: AttemptId(id), index, ..first.clone() })]);
    }
    rig.ended(3);
    run_job(&mut rig, 4, job);
    let seen = |job| rig.output(job, Stdout).replace('\n', " ");
    assert_eq!(seen(1), "x x x x x x xx xx x xx xxx xxx ");
    assert_eq!(seen(4), "x x x xxxx ");
}

fn a_missing_mount_is_named() {
    let mut rig = Rig::new();
    let mut exit = |id, create| {
        let mounts = json!([{"at": "/data", "host": "absent", "create": create}]);
        run_job(&mut rig, id, on_host(json!({"image": "a", "mounts": mounts, "run": "ls /data"})))
    };
    let Exit::CouldNotStart { cause, .. } = exit(1, false) else { panic!("it started") };
    assert!(cause.contains(r#"cannot mount "/data""#) && cause.contains("absent"), "{cause}");
    assert_eq!(exit(2, true), Exit::Code(0));
}
