//! Arrays, their parameters, and the room they are given.

use ganger_api::JobState::{Pending, Succeeded};

use crate::harness::Sandbox;

#[test]
fn every_replica_runs_once_and_knows_its_place() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          part:
            replicas: 300
            run: echo $GANGER_JOB $GANGER_TASK $GANGER_INDEX/$GANGER_REPLICAS $GANGER_ATTEMPT >> trace",
    );
    assert_eq!(g.ends(&job, Succeeded).replicas.succeeded, 300);
    let mut expected: Vec<_> = (0..300).map(|index| format!("{job} part {index}/300 1")).collect();
    expected.sort();
    assert_eq!(g.sorted_lines("trace"), expected);
    g.assert_nothing_is_reserved();
}

#[test]
fn each_and_matrix_give_values_as_they_were_typed() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          words: {each: [3.10, two words], run: echo $GANGER_ITEM >> trace}
          maps: {each: [{A: x, B: 010}], run: echo $A$B >> trace}
          grid: {matrix: {LR: [a, b], SEED: [1, 2]}, run: echo $LR$SEED >> trace}",
    );
    g.ends(&job, Succeeded);
    assert_eq!(g.sorted_lines("trace"), ["3.10", "a1", "a2", "b1", "b2", "two words", "x010"]);
    assert_eq!(g.replica(&format!("{job}/grid/2")).item.unwrap(), "LR=b SEED=1");
}

#[test]
fn each_line_makes_a_replica_of_every_line() {
    let g = Sandbox::new();
    g.write("items", "\u{feff}north \t\r\n \r\n\u{a0} south west\r\n");
    g.ok(r#"run --each-line items -- sh -c 'echo "<$GANGER_ITEM>" >> trace'"#);
    assert_eq!(g.sorted_lines("trace"), ["<north>", "<south west>"]);
}

#[test]
fn an_array_runs_as_many_at_a_time_as_it_may() {
    for (limit, at_once) in [
        ("resources: {cpu: 1}", 2),
        ("resources: {cpu: 0.1}, parallelism: 3", 3),
        ("resources: {cpu: 0.1, memory: 256Mi}", 4),
        ("resources: {cpu: 0.1, licence: 1}", 1),
    ] {
        let g = Sandbox::new();
        let job = g.submit(&format!("tasks: {{t: {{run: sh hold t, replicas: 6, {limit}}}}}"));
        g.all_held("t", at_once);
        // The job's whole share was handed out in the step that started the first replica.
        let counts = g.status(&job).job.replicas;
        assert!(counts.running <= at_once as u64, "{limit}: {counts:?}");
        assert_eq!(g.lines("t.pids").len(), at_once, "{limit}");
        g.release("t");
        g.ends(&job, Succeeded);
    }
}

#[test]
fn jobs_start_in_the_order_they_came_and_say_what_they_wait_for() {
    let g = Sandbox::new();
    g.submit_with("--cpu 2 -- sh hold machine");
    g.held("machine");
    let jobs = ["a", "b", "c"]
        .map(|name| g.submit_with(&format!("--cpu 2 -- sh -c 'echo {name} >> trace'")));
    assert_eq!(g.state(&jobs[0]), Pending);
    g.ok(&format!("why {}", jobs[0])).mentions(&["cpu"]);
    g.release("machine");
    g.ok(&format!("wait {}", jobs.join(" ")));
    assert_eq!(g.lines("trace"), ["a", "b", "c"]);
}

#[test]
fn listing_by_state_finds_the_few_among_millions() {
    let g = Sandbox::new();
    let job = g.submit(
        "
        tasks:
          done: {run: test $GANGER_INDEX != 1, replicas: 300, allow_failure: true}
          vast: {run: sh hold t, replicas: 1000000, parallelism: 1, after: done}",
    );
    g.held("t");
    g.ok(&format!("cancel {job}/vast/7"));
    let listed = |options: &str| -> Vec<_> {
        let replicas = g.replicas(&format!("{job} --state {options}"));
        replicas.iter().map(|replica| format!("{}/{}", replica.task, replica.index)).collect()
    };
    assert_eq!(listed("running"), ["vast/0"]);
    assert_eq!(listed("failed"), ["done/1"]);
    assert_eq!(listed("cancelled"), ["vast/7"]);
    assert_eq!(listed("pending --limit 2"), ["vast/1", "vast/2"]);
    assert_eq!(listed("succeeded --from 0-298"), ["done/298", "done/299"]);
    assert_eq!(listed("succeeded --all").len(), 299);
    assert!(listed("skipped").is_empty());
}
