//! Queues: making them, their limits, and their shares.

use ganger_api::{
    Applied, ApplyOutcome, Job,
    JobState::{Failed, Succeeded},
    Queue,
};
use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_reason};

#[test]
fn apply_says_what_it_did_and_takes_all_or_nothing() {
    let g = Sandbox::new();
    let apply = |text: &str| {
        g.write("q.yaml", text);
        g.run("apply q.yaml --json")
    };
    for (weight, outcome) in
        [(2, ApplyOutcome::Created), (2, ApplyOutcome::Unchanged), (3, ApplyOutcome::Changed)]
    {
        let applied = apply(&format!("{{kind: queue, name: lab, weight: {weight}}}")).exits(0);
        assert_eq!(applied.json::<Applied>().outcome, outcome);
    }
    apply("{kind: queue, name: lab, weight: 9}\n---\n{kind: queue, name: x, parent: nobody}")
        .exits(2)
        .mentions(&["nobody"]);
    let twice = r#"{"queues": [{"name": "lab", "parent": "lab"}, {"name": "lab"}]}"#;
    assert_eq!(g.http("POST /v1/apply", twice).0, 400);
    assert_eq!(g.queue("lab").spec.weight(), 3);
    g.ok("queue ls").mentions(&["default", "lab", "open"]);
}

#[test]
fn each_kind_of_document_has_its_command() {
    let g = Sandbox::new();
    g.write("both.yaml", "kind: queue\nname: lab\n---\nqueue: lab\ntasks: {t: 'true'}");
    g.ok("check both.yaml").mentions(&["1 queue, 1 job"]);
    let checked: Value = g.ok("check both.yaml --json").json();
    assert_eq!([&checked["queues"], &checked["jobs"]], [&json!(["lab"]), &json!(["both"])]);
    g.write("lab.yaml", "kind: queue\nname: lab");
    for command in ["run", "submit"] {
        g.run(&format!("{command} lab.yaml")).exits(2).mentions(&["lab.yaml:1", "ganger apply"]);
    }
    g.run("apply both.yaml").exits(2).mentions(&["both.yaml:4", "ganger submit"]);
    g.run("submit --queue lab -- true").exits(2).mentions(&["lab"]);

    g.ok("run both.yaml");
    let [job]: [Job; 1] = g.ok("ls --all --json").json();
    assert_eq!(job.queue.as_str(), "lab");
}

#[test]
fn a_job_goes_to_a_leaf_queue_that_exists() {
    let g = Sandbox::new();
    g.apply_queues(&["name: lab", "name: vision, parent: lab"]);
    g.run("submit --queue nowhere -- true").exits(2).mentions(&["nowhere"]);
    g.run("submit --queue lab -- true").exits(2).mentions(&["lab"]);
    g.run("queue pause visoin").exits(2).mentions(&["did you mean `vision`?"]);

    g.write("job.yaml", "queue: nowhere\ntasks: {t: sh hold t}");
    let job = g.submit_with("--queue vision job.yaml");
    g.ok("run -- true");
    g.held("t");
    let [listed]: [Job; 1] = g.ok("ls --queue vision --json").json();
    assert_eq!((listed.id.to_string(), listed.queue.as_str()), (job, "vision"));
    let lab = g.queue("lab");
    assert_eq!((lab.used["cpu"], lab.share), (1.0, 0.5));
}

#[test]
fn only_an_empty_queue_can_be_removed() {
    let g = Sandbox::new();
    g.apply_queues(&["name: lab", "name: vision, parent: lab"]);
    let job = g.submit_with("--queue vision -- sh -c 'sh hold t; exit 1'");
    for queue in ["lab", "vision", "default"] {
        g.run(&format!("queue rm {queue}")).exits(2).mentions(&[queue]);
    }
    g.release("t");
    g.ends(&job, Failed);
    g.ok("queue rm vision");
    g.ok("queue rm lab");
    g.crash_and_restart_server();
    assert_eq!(g.ok("queue ls --json").json::<Vec<Queue>>().len(), 1);
    g.run(&format!("retry {job}")).exits(2).mentions(&["cannot retry", "vision"]);
}

#[test]
fn a_paused_queue_takes_jobs_up_to_its_limit_and_starts_none_even_after_a_crash() {
    let g = Sandbox::new();
    g.apply_queues(&["name: lab, max_waiting: 2"]);
    assert!(g.ok("queue pause lab --json").json::<Queue>().paused);
    let jobs = [(); 2].map(|()| g.submit_with("--queue lab -- true"));
    g.crash_and_restart_server();

    g.run("submit --queue lab -- true").exits(2).mentions(&["lab", "2"]);
    g.ok("run -- true");
    assert_reason(&g.why(&jobs[0]).job.why, "queue_paused", &["lab"]);
    assert_eq!(g.queue("lab").waiting_jobs, 2);
    g.ok("queue resume lab");
    g.ok(&format!("wait {}", jobs.join(" ")));
    g.ok("run --queue lab -- true");
}

#[test]
fn a_closed_queue_refuses_jobs_and_retries_and_finishes_its_own_even_after_a_crash() {
    let g = Sandbox::new();
    let job = g.submit_with("--replicas 3 -- sh -c 'sh hold t; test -e mended'");
    g.ok("queue close default").mentions(&["queue default is closed"]);
    g.crash_and_restart_server();

    g.run("submit -- true").exits(2).mentions(&["closed"]);
    g.release("t");
    assert_eq!(g.ends(&job, Failed).replicas.failed, 3);
    g.run(&format!("retry {job}")).exits(2).mentions(&["closed"]);
    g.ok("queue open default");
    g.write("mended", "");
    g.ok(&format!("retry --wait {job}"));
}

#[test]
fn a_ceiling_holds_on_an_idle_machine_until_it_is_raised() {
    let g = Sandbox::new();
    g.apply_queues(&["name: lab, ceiling: {cpu: 1}"]);
    let jobs = [(); 2].map(|()| g.submit_with("--queue lab -- sh hold t"));
    g.held("t");
    assert_reason(&g.why(&jobs[1]).job.why, "queue_ceiling", &["lab"]);
    g.apply_queues(&["name: lab"]);
    g.all_held("t", 2);
}

#[test]
fn busy_queues_share_by_weight() {
    let g = Sandbox::with_server("--cpus 4");
    g.apply_queues(&["name: light", "name: heavy, weight: 3"]);
    let machine = g.submit_with("--cpu 4 -- sh hold machine");
    g.held("machine");
    for queue in ["light", "heavy"] {
        g.submit_with(&format!("--queue {queue} --replicas 8 -- sh hold {queue}"));
    }
    g.release("machine");
    g.ends(&machine, Succeeded);
    g.all_held("heavy", 3);
    g.held("light");
    assert_eq!(["light", "heavy"].map(|queue| g.queue(queue).used["cpu"]), [1.0, 3.0]);
}

#[test]
fn a_job_that_can_never_fit_is_refused_with_all_that_came_with_it() {
    let g = Sandbox::new();
    let words = ["can never start", "needs 3 cpu", "--shrink"];
    g.run("submit --cpu 3 -- true").exits(2).mentions(&words);
    g.run("run --cpu 3 -- true").exits(2).mentions(&words);
    g.write(
        "both.yaml",
        "{name: small, tasks: {t: pwd}}\n---\n{name: big, tasks: {t: {run: pwd, resources: {dongle: 1}}}}",
    );
    g.run("submit both.yaml").exits(2).mentions(&["big: t can never start", "dongle"]);
    let job =
        r#"{"jobs": [{"name": "j", "tasks": {"t": {"run": "pwd", "resources": {"cpu": 3}}}}]}"#;
    assert_eq!(g.http("POST /v1/jobs", job).0, 400);
    assert!(g.jobs().is_empty());
    g.ok("run --shrink both.yaml");
}

#[test]
fn what_no_longer_fits_a_smaller_machine_is_not_retried_triggered_or_applied() {
    let g = Sandbox::without_server();
    g.start_server_with("--cpus 4");
    let tasks = "tasks: {t: {run: 'false', resources: {cpu: 4}}}";
    g.write("stored.yaml", format!("{{kind: template, name: stored, {tasks}}}"));
    g.write("web.yaml", "{kind: service, name: web, run: sleep 600, resources: {cpu: 4}}");
    g.ok("apply stored.yaml");
    g.run("run --name old --cpu 4 -- false").exits(1);
    g.stop_server();

    g.start_server_with("--cpus 2");
    g.write("other.yaml", format!("{{kind: template, name: other, {tasks}}}"));
    for command in ["retry old", "trigger stored", "apply other.yaml", "apply web.yaml"] {
        let refused = g.run(command).exits(2).mentions(&["can never start", "needs 4 cpu"]);
        assert!(!refused.output.contains("--shrink"), "{command} has no such option");
    }
    assert_eq!(g.status("old").job.run, 1);
}
