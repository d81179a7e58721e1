//! Jobs that take turns, wait for other jobs, and are requeued, and what a list says of them.

use ganger_api::{
    Job, JobBrief,
    JobState::{Cancelled, Failed, Pending, Running, Succeeded, Suspended},
};
use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_reason};

fn list(g: &Sandbox, query: &str) -> Vec<Job> {
    let (status, body) = g.http(&format!("GET /v1/jobs?{query}"), "");
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn ids(jobs: &[Job]) -> Vec<String> {
    jobs.iter().map(|job| job.id.to_string()).collect()
}

fn brief(g: &Sandbox, job: &str) -> JobBrief {
    let briefs: Vec<JobBrief> = serde_json::from_str(&g.http("GET /v1/briefs", "").1).unwrap();
    briefs.into_iter().find(|each| each.id.to_string() == job).unwrap()
}

#[test]
fn jobs_with_one_key_take_turns_in_order_across_a_crash() {
    let g = Sandbox::with_server("--cpus 4");
    let a = g.submit_with("--concurrency db -- sh hold a");
    let b = g.submit("{concurrency: {key: db, limit: 1}, suspended: true, tasks: {t: sh hold b}}");
    let [c, d] =
        ["c", "d"].map(|name| g.submit_with(&format!("--concurrency db=1 -- sh hold {name}")));
    g.held("a");
    g.crash_and_restart_server();
    assert_reason(&g.why(&c).job.why, "concurrency", &["\"db\"", "1 at a time"]);

    g.release("a");
    g.ends(&a, Succeeded);
    g.held("c");
    assert_eq!([&b, &d].map(|job| g.state(job)), [Suspended, Pending]);
    g.ok(&format!("update {d} --concurrency db=2")).mentions(&["concurrency db=2"]);
    g.held("d");
    g.run("submit --concurrency db=0 -- true").exits(2).mentions(&["at least 1"]);
    g.run("submit --concurrency =2 -- true").exits(2).mentions(&["cannot be empty"]);
}

#[test]
fn a_job_that_requeues_itself_runs_again_however_it_exits() {
    let g = Sandbox::new();
    g.write(
        "again",
        format!(
            r#"trap '' TERM
            echo $GANGER_ATTEMPT >> trace
            [ $GANGER_ATTEMPT = 3 ] && exit 0
            '{}' requeue $GANGER_JOB
            [ $GANGER_ATTEMPT = 1 ] && exit 255
            exit 0"#,
            env!("CARGO_BIN_EXE_ganger")
        ),
    );
    let job = g.submit_with("--retries 0 --grace 10m -- sh again");
    assert_eq!(g.ends(&job, Succeeded).run, 1);
    assert_eq!(g.lines("trace"), ["1", "2", "3"]);
    assert_eq!([g.count_events(&job, "requeued"), g.count_events(&job, "attempt_failed")], [2, 0]);
    g.run(&format!("requeue {job}")).exits(2).mentions(&["has already ended", "retry"]);
}

#[test]
fn a_requeue_stops_what_runs_and_a_careful_suspend_only_what_waits() {
    let g = Sandbox::with_server("--cpus 1");
    g.write("work", "trap 'sh hold saving; exit 1' TERM; sh hold run$GANGER_ATTEMPT & wait");
    let running = g.submit_with("--grace 10m -- sh work");
    let waiting = g.submit_with("-- true");
    g.held("run1");
    g.ok(&format!("requeue {waiting}")).mentions(&["is pending, with no attempt to stop"]);
    let states = [&running, &waiting].map(|job| {
        let (_, body) = g.http(&format!("POST /v1/jobs/{job}/suspend?if_waiting=true"), "");
        serde_json::from_str::<Job>(&body).unwrap().state
    });
    assert_eq!(states, [Running, Suspended]);

    g.ok(&format!("requeue {running}")).mentions(&["is being requeued"]);
    g.held("saving");
    g.crash_and_restart_server();
    assert_reason(&g.why(&running).job.why, "requeuing", &["to run again"]);
    g.release("saving");
    g.held("run2");
    assert_eq!(g.count_events(&waiting, "requeued"), 0);
}

#[test]
fn a_job_waits_for_a_start_for_a_lack_of_success_or_for_one_of_several() {
    let g = Sandbox::with_server("--cpus 4");
    let first = g.submit("{name: first, suspended: true, tasks: {t: sh hold first}}");
    let second = g.submit_with("--name second -- sh hold second");
    let beside = g.submit_with("--after first:dequeued -- true");
    let rescue = g.submit_with("--after first:unsuccessful -- true");
    let either = g.submit("{after_any: [first, second], tasks: {t: 'true'}}");
    let neither = g.submit_with("--after-any first --after-any second:failed -- true");
    assert_reason(&g.why(&beside).job.why, "dependency", &["(first) to start"]);
    assert_reason(&g.why(&either).job.why, "dependency", &["or for 1 other job"]);

    g.ok("resume first");
    g.ends(&beside, Succeeded);
    g.ok("cancel first");
    assert!(g.ends(&first, Cancelled).cancelled_by.is_some());
    g.ends(&rescue, Succeeded);
    assert_eq!([&either, &neither].map(|job| g.state(job)), [Pending, Pending]);
    g.release("second");
    assert_eq!(g.ends(&second, Succeeded).cancelled_by, None);
    g.ends(&either, Succeeded);
    assert_reason(&g.ends(&neither, Failed).why, "dependency_failed", &["after_any"]);
}

#[test]
fn an_update_changes_labels_and_what_a_job_waits_for() {
    let g = Sandbox::new();
    let running = g.submit_with("--name running -- sh hold running");
    let early = g.submit_with("--name early --at 1h --label a=1 --label b=1 -- true");
    let late = g.submit_with("--name late --after early -- true");
    g.held("running");
    g.run("update early --after late --label a=3").exits(2).mentions(&["wait for itself"]);
    g.run("update early --after nobody").exits(2).mentions(&["no job named nobody"]);
    g.run("update running --at 1h").exits(2).mentions(&["suspend it first"]);
    assert_eq!(ids(&list(&g, "label=a%3D1")), [early.as_str()]);

    g.ok("update early --at 0s --after running:ended --label a=2 --remove-label b");
    g.crash_and_restart_server();
    assert_reason(&g.why(&early).job.why, "dependency", &["(running) to end"]);
    let found = ["a%3D1", "a%3D2", "b"].map(|label| list(&g, &format!("label={label}")).len());
    assert_eq!(found, [0, 1, 0]);
    let file: Value = g.ok("show early --json").json();
    assert_eq!(
        [&file["after"], &file["labels"], &file["at"]],
        [&json!({running: "ended"}), &json!({"a": "2"}), &Value::Null]
    );

    g.ok("update early --no-after").mentions(&["no dependencies"]);
    g.ends(&late, Succeeded);
}

#[test]
fn a_list_describes_the_first_replica_of_a_job_in_any_state() {
    let g = Sandbox::new();
    let killed = g.submit_with("-- sh -c 'kill -USR1 $$'");
    g.ends(&killed, Failed);
    let suspended = g.submit_with("-- sh hold suspended");
    g.held("suspended");
    g.ok(&format!("suspend {suspended}"));
    let running = g.submit_with("--cpu 2 --timeout 2h -- sh hold running");
    g.held("running");
    let waiting = g.submit_with("--memory 64Mi --task-timeout 1h --workdir below -- true");

    for job in [&killed, &suspended] {
        let JobBrief { attempts, latest, .. } = brief(&g, job);
        assert_eq!((attempts, *latest.unwrap()), (1, g.replica(job).latest));
    }
    let JobBrief { state, reason, latest, .. } = brief(&g, &killed);
    let latest = latest.unwrap();
    assert_eq!((state, reason.as_deref()), (Failed, Some("signal")));
    assert_eq!((latest.exit_code, latest.signal), (Some(138), Some(10)));
    let JobBrief { running, cpu, timeout, latest, .. } = brief(&g, &running);
    assert_eq!((running, cpu, timeout), (1, 2.0, "2h".parse().ok()));
    assert_eq!(latest.unwrap().node, Some(g.node().name));
    let JobBrief { memory_bytes, timeout, folder, latest, .. } = brief(&g, &waiting);
    assert_eq!((memory_bytes, timeout, latest), (64 << 20, "1h".parse().ok(), None));
    assert_eq!(folder.as_deref(), g.path("below").to_str());
}

#[test]
fn a_short_list_finds_its_jobs_behind_many_that_wait() {
    let g = Sandbox::new();
    let failed = g.submit_with("-- false");
    g.ends(&failed, Failed);
    let running = g.submit_with("-- sh hold running");
    g.write("many.yaml", "{suspended: true, tasks: {t: x}}\n---\n".repeat(600));
    g.ok("submit many.yaml");
    assert_eq!(ids(&list(&g, "state=running,failed&limit=1")), [running.as_str()]);
    assert_eq!(ids(&list(&g, "state=running,failed&limit=3")), [running, failed]);
    let all = list(&g, "limit=601");
    assert!(all.iter().map(|job| job.id.0).eq((2..=602).rev()));
}
