//! `cancel`, `retry`, `suspend`, `resume` and `rm`.

use ganger_api::{
    JobState::{Cancelled, Failed, Finishing, Pending, Running, Succeeded, Suspended},
    TaskState,
};

use crate::harness::{Sandbox, wait_until};

#[test]
fn a_job_submitted_again_is_not_charged_with_the_exits_of_the_removed_one() {
    let g = Sandbox::new();
    let file = |run| {
        format!(
            "{{name: train, tasks: {{t: {{replicas: 3, resources: {{cpu: 0.3}}, grace: 10m, run: {run}}}}}}}"
        )
    };
    let old = g.submit(&file("trap '' TERM; sh hold old; exit 1"));
    let old_tasks = g.all_held("old", 3);
    g.run("rm train").exits(2).mentions(&["--force"]);

    let removal = g.spawn(&format!("rm --force {old}"));
    g.reaches(&old, Finishing);
    let new = g.submit(&file("sh hold new"));
    g.all_held("new", 3);
    g.release("old");
    removal.finish().exits(0);
    assert_eq!(g.jobs().len(), 1);
    assert!(old_tasks.iter().all(|process| !process.is_alive()));

    assert_eq!(g.state("train"), Running);
    g.release("new");
    assert_eq!(g.ends(&new, Succeeded).replicas.succeeded, 3);
    assert!(g.replicas(&new).iter().all(|replica| replica.attempts == 1));
}

#[test]
fn a_name_means_its_newest_job_but_cancel_will_not_guess() {
    let g = Sandbox::new();
    let jobs = [(); 2].map(|()| g.submit_with("--name twin -- sh hold twin"));
    assert_eq!(g.status("twin").job.id.to_string(), jobs[1]);
    g.run("cancel twin").exits(2).mentions(&[&jobs[0], &jobs[1]]);
    g.release("twin");
    g.ok(&format!("wait {}", jobs.join(" ")));
}

#[test]
fn cancel_can_be_narrowed_to_a_task_or_a_replica() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          array: {run: sh hold replica-$GANGER_INDEX, replicas: 4, parallelism: 2, resources: {cpu: 0.5}}
          other: sh hold other",
    );
    let [kept, cancelled, other] = ["replica-0", "replica-1", "other"].map(|name| g.held(name));
    for part in ["array/2", "array/1", "other"] {
        g.ok(&format!("cancel {job}/{part}"));
    }
    cancelled.wait_until_gone();
    other.wait_until_gone();
    assert!(kept.is_alive());
    g.release("replica-0");
    g.release("replica-3");
    g.run(&format!("wait {job}")).exits(1);
    let states: Vec<_> =
        g.replicas(&format!("{job}/array")).iter().map(|replica| replica.state).collect();
    assert_eq!(
        states,
        [TaskState::Succeeded, TaskState::Cancelled, TaskState::Cancelled, TaskState::Succeeded]
    );
    assert!(g.lines("replica-2.pids").is_empty());
}

#[test]
fn retry_runs_again_only_what_did_not_succeed() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          first: echo first >> trace
          array: {run: echo array $GANGER_INDEX >> trace; test $GANGER_INDEX != 1 -o -e fixed, replicas: 3}
          last: {run: echo last >> trace, after: [first, array]}
          report: {run: echo $GANGER_VERDICT >> trace, finally: true}",
    );
    g.ends(&job, Failed);
    g.write("trace", "");
    g.write("fixed", "");
    g.ok(&format!("retry {job}"));
    assert_eq!(g.ends(&job, Succeeded).run, 2);
    assert_eq!(g.lines("trace"), ["array 1", "last", "succeeded"]);
    assert_eq!(g.replica(&format!("{job}/array/1")).attempts, 2);
}

#[test]
fn retry_can_be_narrowed_to_one_replica() {
    let g = Sandbox::new();
    let job =
        g.submit("tasks: {t: {run: test -e fixed && echo $GANGER_INDEX >> trace, replicas: 3}}");
    g.ends(&job, Failed);
    g.write("fixed", "");
    g.ok(&format!("retry {job}/t/1"));
    let counts = g.ends(&job, Failed).replicas;
    assert_eq!((counts.succeeded, counts.failed), (1, 2));
    g.ok(&format!("retry {job}/t"));
    g.ends(&job, Succeeded);
    assert_eq!(g.sorted_lines("trace"), ["0", "1", "2"]);
}

#[test]
fn retry_brings_back_the_sidecar_that_a_cancelled_task_needs() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          cache: {run: sh hold cache, sidecar: true}
          main: {run: sh hold main, after: {cache: started}}",
    );
    g.held("main");
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
    g.ok(&format!("retry {job}"));
    g.held("cache");
    g.release("main");
    g.ends(&job, Succeeded);
}

#[test]
fn suspend_stops_and_requeues_without_spending_a_retry() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          first: echo first >> trace
          second: {run: sh hold second, after: first, resources: {cpu: 2}}",
    );
    let second = g.held("second");
    let behind = g.submit_with("-- true");
    assert_eq!(g.state(&behind), Pending);
    g.ok(&format!("suspend {job}"));
    g.ends(&behind, Succeeded);
    assert!(!second.is_alive());

    g.crash_and_restart_server();
    assert_eq!(g.state(&job), Suspended);
    g.release("second");
    g.ok(&format!("resume {job}"));
    g.ends(&job, Succeeded);
    assert_eq!((g.lines("trace").len(), g.lines("second.pids").len()), (1, 2));
}

#[test]
fn rm_removes_a_job_with_its_log_and_its_id_is_not_used_again() {
    let g = Sandbox::new();
    let job = g.submit_with("-- echo hello");
    g.ends(&job, Succeeded);
    let log = g.home.join(format!("logs/{job}.log"));
    assert!(log.exists());
    g.ok(&format!("rm {job}"));
    g.run(&format!("status {job}")).exits(2).mentions(&[&job]);
    wait_until("the log to go", || !log.exists());
    g.crash_and_restart_server();
    assert_ne!(g.submit_with("-- true"), job);
}
