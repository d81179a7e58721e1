//! Jobs that wait for many others.

use ganger_core::{Command, JobState, Verdict};
use ganger_spec::{Env, JobId};
use serde_json::{Map, json};

use super::{NOW, Rig};

fn submit_awaited(rig: &mut Rig, count: usize) -> Vec<JobId> {
    (0..count).map(|_| rig.submit(json!({}), Env::new())).collect()
}

fn submit_waiter(rig: &mut Rig, awaited: &[JobId], condition: &str) -> JobId {
    let after: Map<_, _> = awaited.iter().map(|job| (job.to_string(), condition.into())).collect();
    rig.submit(json!({ "after": after }), Env::new())
}

/// The bytes written with a commit after each awaited job's end, which is the worst case.
fn bytes_written_for(waiters: usize, awaited: usize) -> usize {
    let mut rig = Rig::new();
    let awaited = submit_awaited(&mut rig, awaited);
    let waiters: Vec<_> =
        (0..waiters).map(|_| submit_waiter(&mut rig, &awaited, "succeeded")).collect();
    rig.settle();
    for job in awaited {
        assert!(rig.running.iter().all(|start| !waiters.contains(&start.job)));
        rig.exit(job, 0);
        rig.settle();
    }
    assert_eq!(rig.running.len(), waiters.len());
    rig.store().bytes_written
}

#[test]
fn what_is_written_grows_with_the_number_of_edges_and_no_faster() {
    let few = bytes_written_for(20, 100);
    let many = bytes_written_for(20, 500);
    assert!(many <= 5 * few, "{few} bytes became {many}");
    assert!(many <= 20 * 500 * 500, "{many} bytes for 10,000 edges");
}

#[test]
fn known_verdicts_outlast_a_restart_and_the_removal_of_their_jobs() {
    let mut rig = Rig::new();
    let awaited = submit_awaited(&mut rig, 3);
    let waiter = submit_waiter(&mut rig, &awaited, "ended");
    rig.settle();
    rig.exit(awaited[0], 0);
    rig.exit(awaited[2], 1);
    rig.settle();
    rig.remove(awaited[0]);
    rig.retry(awaited[2]);
    rig.restart();
    assert_eq!(rig.record(waiter).run.state(), JobState::Pending);

    rig.controller.core.command(NOW, waiter, Command::Cancel { part: None, force: false }).unwrap();
    rig.settle();
    rig.retry(waiter);
    rig.restart();
    assert_eq!(rig.record(waiter).run.state(), JobState::Pending);
    rig.exit(awaited[1], 0);
    rig.settle();
    assert_eq!(rig.record(waiter).run.state(), JobState::Running);
}

#[test]
fn one_failure_ends_the_wait_for_all_the_rest() {
    let mut rig = Rig::new();
    let awaited = submit_awaited(&mut rig, 3);
    let waiter = submit_waiter(&mut rig, &awaited, "succeeded");
    rig.settle();
    rig.exit(awaited[1], 1);
    rig.settle();
    assert_eq!(rig.record(waiter).run.state(), JobState::Final(Verdict::Failed));
}
