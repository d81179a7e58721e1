//! Schedules, templates and delayed starts.

use ganger_api::{Job, JobState::Succeeded, Kind};

use crate::{
    harness::{Sandbox, assert_reason, wait_until},
    manifests::{manifest, pod},
};

fn runs(g: &Sandbox) -> Vec<Job> {
    g.jobs().into_iter().filter(|job| job.kind == Kind::Job).collect()
}

#[test]
fn a_schedule_runs_once_for_each_time_across_a_crash_and_keeps_a_short_history() {
    let g = Sandbox::new();
    let yaml = "{schedule: {cron: '* * * * * *', keep_succeeded: 1}, tasks: {t: 'echo $GANGER_DUE >> trace'}}";
    g.apply("", yaml).exits(0).mentions(&["schedule web created"]);
    assert_eq!(g.parent("web").template.unwrap().next_runs.len(), 5);
    wait_until("a run", || g.path("trace").exists());
    g.crash_and_restart_server();
    wait_until("two more", || g.lines("trace").len() >= 3);
    g.ok("suspend web");
    wait_until("the history to be trimmed", || runs(&g).len() == 1);
    assert!(g.lines("trace").is_sorted_by(|earlier, later| earlier < later));
    assert!(g.parent("web").template.unwrap().next_runs.is_empty());
    g.run("run web.yaml").exits(2).mentions(&["ganger apply"]);
    g.apply("", "{schedule: {cron: '@daily', time_zone: Mars/Base}, tasks: {t: x}}")
        .exits(2)
        .mentions(&["time_zone"]);
}

#[test]
fn both_kinds_of_cron_job_run() {
    let g = Sandbox::new();
    let template =
        |word| pod("c", "Never", &format!("echo {word} >> {}", g.path("trace").display()));
    let batch = serde_json::json!({"template": template("batch")});
    let volcano = serde_json::json!({"tasks": [{"name": "t", "replicas": 1, "template": template("volcano")}]});
    for (version, spec, word) in
        [("batch/v1", batch, "batch"), ("batch.volcano.sh/v1alpha1", volcano, "volcano")]
    {
        let spec = serde_json::json!({"schedule": "@every 1s", "jobTemplate": {"spec": spec}});
        g.apply("--on-host", &manifest(version, "CronJob", spec).to_string()).exits(0);
        wait_until(word, || g.path("trace").exists() && g.lines("trace").contains(&word.into()));
    }
}

#[test]
fn a_trigger_passes_text_as_text_and_minds_its_key_and_its_cap() {
    let g = Sandbox::new();
    let run = r#"printf '%s|' "$@" "$A"; sh hold t"#;
    g.apply(
        "",
        &format!("kind: template\nmax_runs: 1\ntasks:\n  t:\n    env: {{A: own}}\n    run: {run}"),
    )
    .exits(0);
    let line = "trigger web --key k --env 'A=$(@job) b' -- '; touch pwned' '$(A)' '$(@index)' ''";
    let job = g.ok(line).text().trim_end().to_owned();
    g.held("t");
    g.crash_and_restart_server();
    assert_eq!(g.ok(line).text().trim_end(), job);
    g.run("trigger web").exits(2).mentions(&["max_runs"]);
    g.release("t");
    g.ends(&job, Succeeded);
    assert_eq!(g.ok("logs web").text(), "; touch pwned|$(A)|$(@index)||$(@job) b|");
    g.ok("trigger --wait web");
    assert_eq!(runs(&g).len(), 2);
}

#[test]
fn a_delayed_job_says_when_it_starts_and_starts_no_sooner() {
    let g = Sandbox::new();
    let late = g.submit_with("--at 2099-01-01T00:00Z -- true");
    assert_reason(&g.why(&late).job.why, "scheduled", &["2099-01-01"]);
    let at = jiff::Timestamp::now() + jiff::SignedDuration::from_millis(500);
    let soon = g.submit_with(&format!("--at {at} -- true"));
    g.crash_and_restart_server();
    assert!(g.ends(&soon, Succeeded).started_at.unwrap().as_millisecond() >= at.as_millisecond());
    g.run("submit --at teatime -- true").exits(2).mentions(&["09:00"]);
}

#[test]
fn a_retry_keeps_what_its_trigger_gave() {
    let g = Sandbox::new();
    let yaml = "{kind: template, tasks: {t: {run: 'echo $1 $WHO >>seen; false', retries: 1, backoff: 0s}}}";
    g.apply("", yaml).exits(0);
    let id = g.ok("trigger web --env WHO=ann -- first").text().trim().to_owned();
    g.run(&format!("wait {id}")).exits(1);
    g.ok(&format!("retry {id}"));
    g.run(&format!("wait {id}")).exits(1);
    assert_eq!(g.lines("seen"), ["first ann"; 4]);
}
