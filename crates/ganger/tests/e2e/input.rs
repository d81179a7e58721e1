//! Bad input exits 2, says where, and submits nothing.

mod home;
mod limits;
mod shortage;

use ganger_api::JobState::Succeeded;
use serde_json::json;

use crate::{
    harness::{Sandbox, assert_mentions},
    manifests::{role, volcano},
};

#[test]
fn a_value_of_the_wrong_type_is_refused_by_name_and_holds_up_nothing() {
    let g = Sandbox::new();
    let bad = r#"{"folder": "/", "jobs": [{"name": "bad", "env": {"PORT": 80}, "tasks": {"t": {"run": "true"}}}]}"#;
    let (status, reply) = g.http("POST /v1/jobs", bad);
    assert_eq!(status, 400, "{reply}");
    assert_mentions(&reply, &["env.PORT"]);

    g.write("bad.yaml", "tasks:\n  t:\n    run: 'true'\n    timeout: 30\n");
    g.run("submit bad.yaml").exits(2).mentions(&["bad.yaml:4", "timeout"]);

    let mut task = role("t", 1, "true");
    task["template"]["spec"]["containers"][0]["env"] = json!([{"name": "PORT", "value": 80}]);
    g.write("bad.json", volcano(json!({"tasks": [task]})).to_string());
    g.run("submit --on-host bad.json").exits(2).mentions(&["env.0.value", "put it in quotes"]);

    // In a job file, a bare number is the text that it looks like.
    g.ends(&g.submit("{env: {PORT: 80}, tasks: {t: test $PORT = 80}}"), Succeeded);
    assert_eq!(g.jobs().len(), 1);
}

#[test]
fn one_bad_document_keeps_the_whole_file_out() {
    let g = Sandbox::new();
    g.write("two.yaml", "tasks: {t: 'true'}\n---\ntasks:\n  t: {run: 'true', retrys: 2}\n");
    for command in ["check", "submit", "run"] {
        g.run(&format!("{command} two.yaml")).exits(2).mentions(&[
            "two.yaml:4",
            "retrys",
            "retries",
        ]);
    }
    g.write("two.yaml", "tasks: {t: 'true'}\n---\n{after: nowhere, tasks: {t: 'true'}}\n");
    g.run("submit two.yaml").exits(2).mentions(&["nowhere"]);
    assert_eq!(g.jobs(), []);
}

#[test]
fn bad_usage_names_its_cause() {
    let g = Sandbox::new();
    for (line, cause) in [
        ("submit missing.yaml", "missing.yaml"),
        ("submit --timeout 30 -- true", "timeout"),
        ("submit --memory lots -- true", "lots"),
        ("submit --name 17 -- true", "job id"),
        ("submit --each-line missing.txt -- true", "missing.txt"),
        ("status nameless", "nameless"),
        ("wait 99", "99"),
    ] {
        g.run(line).exits(2).mentions(&[cause]);
    }
    assert_eq!(g.jobs(), []);
}

#[test]
fn a_file_saved_on_windows_runs_like_a_clean_one() {
    let g = Sandbox::new();
    let text = "\u{feff}tasks:\r\n  t: |\r\n    echo one >> trace\r\n    echo two >> trace\r\n";
    g.write("saved.yaml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    g.ok("run saved.yaml");
    assert_eq!(std::fs::read(g.path("trace")).unwrap(), b"one\ntwo\n");
    assert_eq!(g.state("saved"), Succeeded);
}

#[test]
fn options_override_the_file() {
    let g = Sandbox::new();
    g.write("job.yaml", "{name: filed, env: {A: file}, tasks: {t: echo $A >> trace}}");
    let job = g.submit_with("--name typed --env A=option --label team=red job.yaml");
    let job = g.ends(&job, Succeeded);
    assert_eq!((job.name.as_str(), job.labels["team"].as_str()), ("typed", "red"));
    assert_eq!(g.lines("trace"), ["option"]);
}

#[test]
fn a_variable_on_the_command_line_wins_at_every_level() {
    let g = Sandbox::new();
    let tasks = "
tasks:
  own: {env: {A: task}, run: echo $A >> trace, init: [{env: {A: step}, run: echo $A >> trace}]}
  grid: {matrix: {A: [x, y], B: [1, 2]}, run: echo $A$B >> trace}
  list: {each: [{A: x, B: 3}], run: echo $A$B >> trace}";
    g.write("job.yaml", tasks);
    g.write("stored.yaml", format!("kind: template{tasks}"));
    g.ok("apply stored.yaml");
    for command in ["run job.yaml", "trigger --wait stored"] {
        g.write("trace", "");
        g.ok(&format!("{command} --env A=typed"));
        assert_eq!(g.sorted_lines("trace"), ["typed", "typed", "typed1", "typed2", "typed3"]);
    }
}

#[test]
fn no_other_option_loses_to_a_task_in_silence() {
    let g = Sandbox::new();
    std::fs::create_dir_all(g.path("here/below")).unwrap();
    g.write("job.yaml", "tasks: {a: {workdir: /nowhere, run: touch a, timeout: 1h}, b: {workdir: below, run: touch b}}");
    g.ok("run --workdir here --timeout 9h job.yaml").mentions(&["of a still has its own 1h"]);
    assert!(g.path("here/a").exists() && g.path("here/below/b").exists());
}
