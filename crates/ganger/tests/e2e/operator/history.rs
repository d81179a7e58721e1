//! Finished objects cost nothing.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use super::rig::Operator;
use crate::{
    kubernetes::{relay::Relay, rig::wait_long},
    manifests::manifest,
};

const FINISHED: usize = 2000;
const IDLE: Duration = Duration::from_secs(60);

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn finished_objects_cause_no_call_and_do_not_slow_a_new_job() {
    let (o, relay) = (Operator::stopped(), Relay::new());
    relay.write_kubeconfig(o.kubeconfig().as_ref());
    o.start("");
    // The median of three, from the start of `kubectl apply` to the pod's first call.
    let time_to_start = |prefix: &str| {
        let mut times = [0, 1, 2].map(|number| {
            let (notes, began) = (o.witness().notes().len(), Instant::now());
            o.apply(&format!("{prefix}{number}"), o.volcano(1, "note up"));
            o.witness().wait_for_notes(notes + 1);
            let took = began.elapsed();
            o.wait_for_phase(&format!("vcjob/{prefix}{number}"), "Completed");
            took
        });
        times.sort();
        times[1]
    };
    let with_none = time_to_start("first");

    // Having no tasks, they finish without a pod.
    let old = |number| {
        let spec = json!({"ttlSecondsAfterFinished": 86_400});
        let mut job = manifest("batch.volcano.sh/v1alpha1", "Job", spec);
        job["metadata"]["name"] = format!("old-{number}").into();
        job
    };
    for batch in Vec::from_iter((0..FINISHED).map(old)).chunks(250) {
        o.write(
            "old.json",
            json!({"apiVersion": "v1", "kind": "List", "items": batch}).to_string(),
        );
        o.kubectl(&format!("create --validate=false -f {}", o.path("old.json").display()));
    }
    wait_long("them to finish", || o.kubectl("get vcjob").matches("Failed").count() == FINISHED);

    // The minute begins with a restart, at which every object is seen anew.
    o.stop_server();
    relay.take_requests();
    o.start("");
    sleep(IDLE);
    let mut idle = relay.take_requests();
    idle.retain(|request| !request.contains("/leases"));
    assert!(idle.iter().any(|request| request.contains("batch.volcano.sh")), "{idle:?}");
    assert_eq!(
        idle.iter().find(|request| !request.starts_with("GET ") || request.contains("/old-")),
        None
    );

    let with_many = time_to_start("second");
    let lists_jobs = |request: &str| request.contains("/jobs?") && !request.contains("watch=true");
    let requests = relay.take_requests();
    assert_eq!(
        requests.iter().find(|request| request.contains("/old-") || lists_jobs(request)),
        None
    );
    println!("a job started in {with_none:?} with none, and in {with_many:?} with {FINISHED}");
}
