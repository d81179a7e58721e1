//! Who gets the stop signal: the program that a shell waits for, and its children only later.

mod pytorch;

use ganger_api::JobState::{Cancelled, Succeeded};
use serde_json::{Value, json};

use crate::{
    harness::{Podman, Sandbox, wait_until},
    manifests::{manifest, pod, submit},
};

/// Each runs `./trainer`, and must never get as far as `echo later`.
fn ways_to_run() -> Vec<Value> {
    vec![
        json!({"run": "./trainer\necho later"}),
        json!({"run": "sh train.sh\necho later"}),
        json!({"run": ["sh", "train.sh"]}),
        json!({"run": ["./train.sh"]}),
        json!({"run": "./trainer & wait\necho later"}),
        json!({"run": "./trainer | tee /dev/null | cat\necho later"}),
        // It dies of the signal, and passes nothing on.
        json!({"run": "echo | xargs ./trainer\necho later"}),
        json!({"run": "./torchrun launch\necho later"}),
        json!({"run": "./trainer\necho later", "shell": "sh"}),
        json!({"run": "trap 'echo trapped; exit 1' TERM\n./trainer\necho later"}),
        json!({"run": "./trainer | while read -r line; do echo $line; done\necho later"}),
        json!({"run": "yes | ./trainer\necho later"}),
    ]
}

/// Their traps must not run until the trainer has saved. They need bash.
fn ways_to_clean_up() -> Vec<Value> {
    vec![
        json!({"run": "trap 'echo trapped' EXIT\n./trainer\necho later"}),
        json!({"run": "trap 'echo trapped; exit 1' TERM\n(cd . && sh train.sh)\necho later"}),
        json!({"run": "exec > >(cat)\ntrap 'echo trapped; exit 1' TERM\n./trainer\necho later"}),
    ]
}

fn provide_trainer(g: &Sandbox, link: &str) {
    g.write("trainer.c", include_str!("trainer.c"));
    g.write("script", "#!/bin/sh\n./trainer\necho later\n");
    g.spawn_script(&format!(
        "cc {link} -o trainer trainer.c && cp trainer torchrun && install script train.sh"
    ))
    .finish()
    .exits(0);
}

fn logs(g: &Sandbox, part: &str) -> String {
    g.ok(&format!("logs --all {part}")).output
}

/// One task for each way, with `common` added to it. Their grace outlasts any test.
fn job_of(ways: &[Value], common: &Value) -> String {
    let task = |(position, way): (usize, &Value)| {
        let mut task = json!({"grace": "10m", "resources": {"cpu": 0.1}});
        for (field, value) in
            [way, common].into_iter().flat_map(|fields| fields.as_object().unwrap())
        {
            task[field] = value.clone();
        }
        (format!("t{position}"), task)
    };
    json!({"tasks": Value::Object(ways.iter().enumerate().map(task).collect())}).to_string()
}

fn assert_all_save(g: &Sandbox, job: &str, ways: &[Value]) {
    wait_until("all to train", || logs(g, job).matches("training").count() == ways.len());
    g.ok(&format!("cancel {job}"));
    g.ends(job, Cancelled);
    for (position, way) in ways.iter().enumerate() {
        let log = logs(g, &format!("{job}/t{position}"));
        assert!(log.contains("saved") && !log.contains("later"), "{way}: {log}");
        assert_eq!(
            log.contains("saved\ntrapped"),
            way.to_string().contains("trap"),
            "{way}: {log}"
        );
    }
}

#[test]
fn the_program_that_a_shell_waits_for_gets_one_signal_and_its_grace() {
    let g = Sandbox::new();
    provide_trainer(&g, "");
    let mut ways = [ways_to_run(), ways_to_clean_up()].concat();
    ways.push(json!({"run": "./trainer\necho later", "stop_signal": "INT"}));
    let under_runner = json!({"init": ["true"]});
    for common in [json!({}), under_runner] {
        assert_all_save(&g, &g.submit(&job_of(&ways, &common)), &ways);
    }
}

#[test]
fn a_sidecar_step_and_a_daemon_stay_while_the_program_saves() {
    let g = Sandbox::new();
    let program = "trap 'sh hold saving; exit' TERM; sh hold training & wait";
    let run = format!("(sh hold daemon &); sh -c \"{program}\"; echo later");
    let sidecar = json!({"run": "sh hold sidecar", "sidecar": true});
    let job = g.submit(&job_of(&[json!({"run": run, "init": [sidecar]})], &json!({})));
    let [daemon, sidecar, training] = ["daemon", "sidecar", "training"].map(|name| g.held(name));
    g.ok(&format!("cancel {job}"));
    g.held("saving");
    training.wait_until_gone();
    g.ok(&format!("status {job}"));
    assert!(daemon.is_alive() && sidecar.is_alive());
    g.release("saving");
    g.ends(&job, Cancelled);
}

#[test]
fn what_passes_on_a_scripts_output_may_finish_when_the_script_has_ended() {
    let g = Sandbox::new();
    let job = g.submit("tasks: {t: 'exec > >(sort > sorted); seq 3 -1 1'}");
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("sorted"), ["1", "2", "3"]);
}

#[test]
fn a_manifest_has_only_its_main_process_signalled() {
    let g = Sandbox::new();
    let script = "trap 'sh hold saving; exit' TERM; sh hold child & wait";
    let template = pod("main", "Never", script);
    let job = submit(&g, &manifest("batch/v1", "Job", json!({"template": template})));
    let child = g.held("child");
    g.ok(&format!("cancel {job}"));
    g.held("saving");
    assert!(child.is_alive());
    g.release("saving");
    g.ends(&job, Cancelled);
}

#[test]
#[ignore = "needs Podman"]
fn the_same_holds_in_an_image_with_bash_and_in_one_without() {
    let g = Podman::new();
    provide_trainer(&g, "-static");
    let ways = ways_to_run();
    let bare = json!({"image": "busybox", "workdir": "/work", "mounts": [".:/work"]});
    assert_all_save(&g, &g.submit(&job_of(&ways, &bare)), &ways);

    let interrupted = json!({"run": "./trainer\necho later", "stop_signal": "INT"});
    let ways = [ways_to_clean_up(), vec![interrupted]].concat();
    let mut with_bash = bare;
    with_bash["mounts"] = json!([".:/work", "/usr:/usr:ro", "/lib:/lib:ro", "/lib64:/lib64:ro"]);
    assert_all_save(&g, &g.submit(&job_of(&ways, &with_bash)), &ways);
    g.assert_nothing_is_left();
}
