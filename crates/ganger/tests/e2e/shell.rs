//! The shell under which a text `run` runs.

use ganger_api::{
    JobState::{Failed, Succeeded},
    TaskState,
};
use serde_json::json;

use crate::harness::{Podman, Running, Sandbox};

#[test]
fn a_failed_line_fails_the_task_and_skips_what_follows_it() {
    let g = Sandbox::new();
    let build = "no-such-compiler main.c\necho built >> trace";
    let publish = json!({"run": "echo published >> trace", "after": "build"});
    let job = g.submit(&json!({"tasks": {"build": build, "publish": publish}}).to_string());
    g.ends(&job, Failed);
    assert_eq!(g.replica(&format!("{job}/build")).latest.exit_code, Some(127));
    assert_eq!(g.task(&job, "publish").state, TaskState::Skipped);
    assert!(!g.path("trace").exists());
}

#[test]
fn a_failure_in_a_pipeline_counts_wherever_text_runs() {
    let g = Sandbox::new();
    let text = "(exit 3) | tee log";
    for task in [json!(text), json!({"init": [text], "run": "true"}), json!({"processes": [text]})]
    {
        let job = g.submit(&json!({"tasks": {"t": task}}).to_string());
        g.ends(&job, Failed);
        assert_eq!(g.replica(&job).latest.exit_code, Some(3), "{task}");
    }
    g.write("stored.yaml", "{kind: template, name: stored, tasks: {t: '(exit $1) | tee log'}}");
    g.ok("apply stored.yaml");
    g.ok("trigger --wait stored -- 0");
    g.run("trigger --wait stored -- 3").exits(1);
}

#[test]
fn a_shell_that_is_named_is_used_as_it_is_written() {
    let g = Sandbox::new();
    g.ends(&g.submit("{shell: sh, tasks: {t: 'false; false | true'}}"), Succeeded);
    g.ends(&g.submit("tasks: {t: {run: 'false | true', shell: bash -e}}"), Succeeded);
    g.write("job.yaml", r#"{shell: "'sh", tasks: {t: 'true'}}"#);
    g.run("submit job.yaml").exits(2).mentions(&["shell", "a quote is left open"]);
}

#[test]
fn without_bash_it_is_sh_that_stops_at_a_failure() {
    let g = Sandbox::new();
    g.spawn_script("mkdir only-sh && ln -s /bin/sh only-sh").finish().exits(0);
    let job = g.submit("{env: {PATH: only-sh}, tasks: {t: 'echo $0; (exit 4); echo later'}}");
    g.ends(&job, Failed);
    assert_eq!(g.ok(&format!("logs {job}")).text(), "sh\n");
}

#[test]
fn bash_has_the_submitters_functions_and_reads_no_start_up_file() {
    let g = Sandbox::new();
    g.write(".bashrc", "exit 9");
    g.write("job.yaml", "tasks: {t: module}");
    let variables =
        [("SSH_CLIENT", "192.0.2.1 1 22"), ("BASH_FUNC_module%%", "() { echo loaded; }")];
    Running::start(g.command("run job.yaml").envs(variables))
        .finish()
        .exits(0)
        .mentions(&["loaded"]);
}

#[test]
#[ignore = "needs Podman"]
fn in_an_image_text_stops_at_a_failure_under_bash_or_sh() {
    let g = Podman::new();
    let bash = ["/usr:/usr:ro", "/lib:/lib:ro", "/lib64:/lib64:ro"];
    let job = g.submit(
        &json!({"tasks": {
            "line": {"image": "busybox", "run": "(exit 3)\necho later"},
            "pipe": {"image": "busybox", "run": "(exit 4) | cat\necho later", "mounts": bash},
        }})
        .to_string(),
    );
    g.ends(&job, Failed);
    let code = |task| g.replica(&format!("{job}/{task}")).latest.exit_code;
    assert_eq!([code("line"), code("pipe")], [Some(3), Some(4)]);
    assert_eq!(g.ok(&format!("logs {job}")).output, "");
}
