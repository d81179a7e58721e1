//! Each limit on a job is exact, and no small input becomes a large one in the server.

use std::fs;

use ganger_api::JobState::{Failed, Succeeded};
use ganger_spec::limits::{ARGUMENT_BYTES, EXEC_BYTES, JOBS, REQUEST_MAPS};
use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_mentions, wait_until};

fn text(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn job_of(task: Value) -> Value {
    json!({"name": "j", "tasks": {"t": task}})
}

/// By `check`, and by the server when the job comes straight to it.
#[track_caller]
fn assert_refused(g: &Sandbox, job: &Value, cause: &str) {
    g.write("refused.json", job.to_string());
    g.run("check refused.json").exits(2).mentions(&[cause]);
    let (status, reply) = g.http("POST /v1/jobs", &json!({"jobs": [job]}).to_string());
    assert_eq!(status, 400, "{reply}");
    assert_mentions(&reply, &[cause]);
}

/// The task that `of_size` makes runs at `limit`, and is refused with one byte more.
#[track_caller]
fn assert_exact(g: &Sandbox, limit: usize, cause: &str, of_size: impl Fn(usize) -> Value) {
    g.ends(&g.submit(&job_of(of_size(limit)).to_string()), Succeeded);
    assert_refused(g, &job_of(of_size(limit + 1)), cause);
}

#[test]
fn a_variable_counts_with_its_name_wherever_it_comes_from() {
    let g = Sandbox::new();
    let value = |name: &str, bytes: usize| text(bytes - name.len() - "=".len());
    let tasks: [&dyn Fn(usize) -> Value; 5] = [
        &|bytes| json!({"run": "true", "env": {"A": value("A", bytes)}}),
        &|bytes| json!({"run": "true", "init": [{"run": "true", "env": {"A": value("A", bytes)}}]}),
        &|bytes| json!({"run": "true", "each": ["a", value("GANGER_ITEM", bytes)]}),
        &|bytes| json!({"run": "true", "each": [{"AB": value("AB", bytes)}]}),
        &|bytes| json!({"run": "true", "matrix": {"ABC": ["a", value("ABC", bytes)]}}),
    ];
    for task in tasks {
        assert_exact(&g, ARGUMENT_BYTES, "with its name and `=`", task);
    }
}

#[test]
fn an_argument_counts_as_the_program_gets_it() {
    let g = Sandbox::new();
    let tasks: [&dyn Fn(usize) -> Value; 5] = [
        &|bytes| json!({"run": format!("#{}", text(bytes - 1))}),
        &|bytes| json!({"run": ["true", text(bytes)]}),
        &|bytes| json!({"run": ["true", format!("$$({}", text(bytes - 2))]}),
        &|bytes| json!({"run": ["true", "$(A)$(B)"], "env": {"A": text(bytes - 99), "B": text(99)}}),
        &|bytes| json!({"run": ["true", format!("$(A){}", text(99))], "matrix": {"A": ["a", text(bytes - 99)]}}),
    ];
    for task in tasks {
        assert_exact(&g, ARGUMENT_BYTES, "131071", task);
    }
}

#[test]
fn arguments_and_variables_count_together() {
    let g = Sandbox::new();
    assert_exact(&g, EXEC_BYTES, "bytes of arguments and variables", |bytes| {
        // Each of the 22 words and the one variable counts for 9 bytes more than its text.
        let rest = bytes - 23 * 9 - "true".len() - "A=".len() - 21 * 95_000;
        let mut words = vec!["true".to_owned(), text(rest)];
        words.extend(vec!["$(A)".to_owned(); 20]);
        json!({"run": words, "env": {"A": text(95_000)}})
    });
}

#[test]
fn an_expansion_that_only_the_start_can_know_fails_that_attempt() {
    let g = Sandbox::new();
    let many_words = [vec!["true"], vec!["$(LONG)"; 10_000]].concat();
    for (task, cause) in [
        (json!({"run": ["true", "$(LONG)".repeat(10_000)]}), "an argument expands"),
        (json!({"run": many_words}), "arguments and variables expand"),
        (
            json!({"run": "true", "init": [{"run": ["true", "$(LONG)".repeat(10_000)]}]}),
            "an argument expands",
        ),
        (
            json!({"run": "true", "init": [{"run": "true"}], "env": {"K": "$(@ssh private)".repeat(8000)}}),
            "the variable `K`",
        ),
    ] {
        let request =
            json!({"env": {"LONG": text(100_000)}, "folder": "/", "jobs": [job_of(task)]});
        let (status, reply) = g.http("POST /v1/jobs", &request.to_string());
        assert_eq!(status, 200, "{reply}");
        let job = serde_json::from_str::<Value>(&reply).unwrap()[0]["id"].to_string();
        g.ends(&job, Failed);
        g.run(&format!("status {job}")).mentions(&[cause]);
    }
}

fn many_tasks(count: usize, task: &Value) -> Value {
    (0..count).map(|number| (format!("t{number}"), task.clone())).collect()
}

#[test]
fn a_stored_tensorflow_job_grows_only_with_its_tasks() {
    let g = Sandbox::new();
    let stored_bytes = |count| {
        let tasks = many_tasks(count, &json!({"run": "true", "framework": "tensorflow"}));
        let job = g.submit(&json!({"suspended": true, "tasks": tasks}).to_string());
        let (status, spec) = g.http(&format!("GET /v1/jobs/{job}/spec"), "");
        assert_eq!(status, 200, "{spec}");
        spec.len()
    };
    assert!(stored_bytes(1500) < 11 * stored_bytes(150));
}

#[test]
fn what_would_be_copied_or_compared_many_times_is_refused() {
    let g = Sandbox::new();
    let mpi = many_tasks(2, &json!({"run": "x", "framework": "mpi"}));
    assert_refused(&g, &json!({"name": "j", "shell": text(257), "tasks": mpi}), "MPI tasks");

    let rank = json!({"image": "i", "framework": "tensorflow", "replicas": 2000});
    assert_refused(&g, &json!({"name": "j", "tasks": {text(60): rank}}), "TF_CONFIG");

    let rank = json!({"run": "x", "framework": "pytorch", "replicas": 3000, "ports": {"a": "any"}});
    assert_refused(&g, &job_of(rank), "6000 ports");

    let steps = json!({"image": text(300_000), "init": vec![json!({"run": "x"}); 64]});
    assert_refused(&g, &job_of(steps), "16 MiB");

    assert_refused(&g, &job_of(json!({"image": "i", "hostnames": [text(254)]})), "limit of 253");
}

#[test]
fn a_request_has_the_limits_of_a_file() {
    let g = Sandbox::new();
    let maps = format!(r#"{{"jobs": [{{"tasks": {{"t": {{"init": [{}"#, "{},".repeat(REQUEST_MAPS));
    let jobs = json!({"jobs": vec![job_of(json!({"run": "x"})); JOBS + 1]});
    let env = json!({"env": {"A": text(ARGUMENT_BYTES)}, "jobs": [job_of(json!({"run": "x"}))]});
    for (body, cause) in
        [(maps, "2000000 maps"), (jobs.to_string(), "10000 jobs"), (env.to_string(), "`A`")]
    {
        let (status, reply) = g.http("POST /v1/jobs", &body);
        assert_eq!(status, 400, "{reply}");
        assert_mentions(&reply, &[cause]);
    }
    assert_eq!(g.jobs(), []);
}

#[test]
fn a_checkpoint_folder_far_deeper_than_any_path_goes_with_its_job() {
    let g = Sandbox::unprivileged();
    // Each round puts 100 more folders around the tree, and then closes the outermost.
    let hundred = "d/".repeat(100);
    g.write(
        "deepen",
        format!(
            "set -e; cd $GANGER_CHECKPOINT_DIR; mkdir tree; for round in $(seq 50); do \
             mkdir -p new/{hundred}; mv tree new/{hundred}; chmod 0 new/{hundred}tree; mv new tree; done"
        ),
    );
    let job = g.submit_with("-- sh deepen");
    g.ends(&job, Succeeded);
    let checkpoints = || fs::read_dir(g.home.join("checkpoints")).unwrap().count();
    assert_eq!(checkpoints(), 1);
    g.ok(&format!("rm {job}"));
    wait_until("the folder to be deleted", || checkpoints() == 0);
}

/// Only some of a job's different requests stand in line at once.
#[test]
fn a_gang_gets_its_member_back_behind_many_different_requests_that_need_its_room() {
    let g = Sandbox::new();
    let mut tasks = String::from("  gate: {run: sh hold gate, resources: {cpu: 0.1}}\n");
    for number in 0..140 {
        let resources = format!("{{cpu: 2, memory: {}M}}", 100 + number);
        tasks += &format!("  t{number}: {{run: 'true', after: gate, resources: {resources}}}\n");
    }
    g.write(
        "member",
        "case $GANGER_INDEX.$GANGER_ATTEMPT in 0.1) sh hold first; exit 1;; \
         0.2) touch second.released;; *) sh hold second;; esac",
    );
    let job = g.submit(&format!(
        "tasks:\n{tasks}  pair: {{run: sh member, replicas: 2, retries: 1, backoff: 10ms, \
         gang: {{restart: member}}, resources: {{cpu: 0.5}}}}"
    ));
    g.held("first");
    g.release("gate");
    wait_until("the gate to end", || g.task(&job, "gate").replicas.succeeded == 1);
    g.release("first");
    g.ends(&job, Succeeded);
}
