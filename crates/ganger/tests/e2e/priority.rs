//! Who goes first, and who makes way.

use ganger_api::{
    Job,
    JobState::{Pending, Running, Succeeded},
};

use crate::harness::{Sandbox, assert_reason, wait_until};

const EVICTING: &str = "name: default, preemption: true, min_run: 0s";

#[test]
fn a_waiting_job_moves_in_line_with_its_priority() {
    let g = Sandbox::with_server("--cpus 1");
    g.submit("tasks: {t: {run: sh hold machine, timeout: 1h}}");
    g.held("machine");
    let [a, b, c] = ["a", "b", "c"]
        .map(|name| g.submit_with(&format!("--name {name} -- sh -c 'echo {name} >> trace'")));
    let places = || [&a, &b, &c].map(|job| g.why(job).place_in_line.unwrap());
    assert_eq!(places(), [1, 2, 3]);

    assert_eq!(g.ok("update c --priority 5 --json").json::<Job>().priority, 5);
    g.ok("update a --priority -1").mentions(&["has priority -1"]);
    g.crash_and_restart_server();
    assert_eq!(places(), [3, 2, 1]);
    assert!(g.why(&c).estimated_start.is_some());
    g.ok("why c").mentions(&["number 1 in line in queue default", "expected to start"]);
    g.ok("status c").mentions(&["default, at priority 5"]);
    assert_eq!(g.count_events(&c, "priority_changed"), 1);

    g.release("machine");
    g.ok("wait a b c");
    assert_eq!(g.lines("trace"), ["c", "b", "a"]);
    assert_eq!(g.why(&c).place_in_line, None);
    g.run("update c --priority 1").exits(2).mentions(&["cannot update"]);
}

#[test]
fn a_stream_of_small_jobs_does_not_starve_a_large_one() {
    let g = Sandbox::new();
    let small = |n: usize| g.submit_with(&format!("--name small -- sh hold small{n}"));
    let running = [small(0), small(1)];
    g.held("small0");
    g.held("small1");
    let large = g.submit_with("--cpu 2 --priority 10 -- sh hold large");
    // Only one small job ends at a time, and another is always waiting to take its place.
    let mut waiting = Vec::new();
    for (n, job) in running.iter().enumerate() {
        waiting.push(small(n + 2));
        g.release(&format!("small{n}"));
        g.ends(job, Succeeded);
        assert!(waiting.iter().all(|job| g.state(job) == Pending));
    }
    g.held("large");
    g.release("large");
    g.ends(&large, Succeeded);
    g.held("small2");
    g.held("small3");
}

#[test]
fn a_victim_has_its_grace_spends_no_retry_and_finds_its_checkpoint() {
    let g = Sandbox::new();
    g.apply_queues(&[EVICTING]);
    g.write(
        "train",
        r#"
        test -e "$GANGER_CHECKPOINT_DIR/step" && exec cat "$GANGER_CHECKPOINT_DIR/step" >> trace
        trap 'sh hold saving; echo resumed > "$GANGER_CHECKPOINT_DIR/step"; exit 1' TERM
        sh hold training & wait"#,
    );
    let victim = g.submit_with("--cpu 2 --retries 0 --grace 10m -- sh train");
    g.held("training");
    let urgent = g.submit_with("--cpu 2 --priority 1 -- sh -c 'echo urgent >> trace'");
    g.held("saving");
    g.crash_and_restart_server();
    assert_eq!(g.state(&urgent), Pending);
    g.release("saving");
    g.ends(&victim, Succeeded);
    assert_eq!(g.lines("trace"), ["urgent", "resumed"]);
    assert_eq!((g.replica(&victim).attempts, g.count_events(&victim, "preempted")), (2, 1));
}

#[test]
fn nothing_is_evicted_without_leave() {
    for (queue, job) in [
        ("name: default, min_run: 0s", ""),
        ("name: default, preemption: true, min_run: 1h", ""),
        (&format!("{EVICTING}, allow_opt_out: true"), "preemptible: false"),
    ] {
        let g = Sandbox::new();
        g.apply_queues(&[queue]);
        let old =
            g.submit(&format!("{job}\ntasks: {{t: {{run: sh hold old, resources: {{cpu: 2}}}}}}"));
        g.held("old");
        let urgent = g.submit_with("--priority 9 -- true");
        assert_reason(&g.why(&urgent).job.why, "resources", &[&old]);
        g.release("old");
        g.ok(&format!("wait {old} {urgent}"));
        assert_eq!(g.replica(&old).attempts, 1, "{queue}");
    }
}

#[test]
fn a_job_opts_out_only_where_its_queue_allows() {
    let g = Sandbox::new();
    g.apply_queues(&[EVICTING]);
    g.write("job.yaml", "preemptible: false\ntasks: {t: 'true'}");
    g.run("submit job.yaml").exits(2).mentions(&["preemptible"]);
}

#[test]
fn a_gang_is_evicted_whole() {
    let g = Sandbox::new();
    g.apply_queues(&[EVICTING]);
    let gang = g.submit_with("--replicas 2 --gang -- sh hold gang");
    let members = g.all_held("gang", 2);
    g.submit_with("--priority 1 -- sh hold urgent");
    g.held("urgent");
    for member in &members {
        member.wait_until_gone();
    }
    g.release("urgent");
    g.all_held("gang", 2);
    g.release("gang");
    g.ends(&gang, Succeeded);
}

#[test]
fn a_borrower_is_evicted_once_and_only_for_a_job_that_can_run() {
    let g = Sandbox::with_server("--cpus 4");
    g.apply_queues(&[
        "name: a, guarantee: {cpu: 3}, ceiling: {cpu: 3}",
        "name: b, guarantee: {cpu: 1}, preemption: true, min_run: 0s",
    ]);
    let borrower = g.submit_with("--queue b --replicas 2 -- sh hold borrower");
    g.all_held("borrower", 2);

    let four = g.submit_with("--queue a --replicas 4 --cpu 1 --gang -- true");
    assert_reason(&g.why(&four).job.why, "unschedulable", &["4", "3"]);
    assert_eq!(g.count_events(&borrower, "preempted"), 0);

    let three = g.submit_with("--queue a --replicas 3 --cpu 1 --gang -- sh hold three");
    g.all_held("three", 3);
    g.release("three");
    g.ends(&three, Succeeded);
    g.all_held("borrower", 2);
    g.release("borrower");
    g.ends(&borrower, Succeeded);
    assert_eq!((g.lines("borrower.pids").len(), g.count_events(&borrower, "preempted")), (3, 1));
    assert_eq!(g.state(&four), Pending);
}

#[test]
fn a_hundred_evicted_jobs_in_which_a_waits_for_b_all_finish() {
    const JOBS: usize = 100;
    let g = Sandbox::new();
    g.apply_queues(&[EVICTING]);
    // Only an eviction ends the first attempt of `a`, and `b` runs until `a` is done.
    let job = "
tasks:
  b: {run: [sleep, 600], sidecar: true, resources: {cpu: 0.01}}
  a:
    run: test -e evicted || { echo >> started; exec sleep 600; }
    after: {b: started}
    resources: {cpu: 0.01}
---";
    let ids = g.submit(&job.repeat(JOBS)).replace('\n', " ");
    wait_until("all to start", || g.lines("started").len() == JOBS);
    // What it then leaves would be filled by ten `b`s.
    let urgent = g.submit(
        "
        priority: 1
        tasks:
          all: {run: touch evicted, resources: {cpu: 2}}
          most: {run: sh hold most, resources: {cpu: 1.9}, after: all}",
    );
    g.ok(&format!("wait {ids}"));
    assert_eq!(g.state(&urgent), Running);
    g.release("most");
    g.ends(&urgent, Succeeded);
    g.assert_nothing_is_reserved();
}
