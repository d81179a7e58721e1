//! Volcano's Queues in a tree, and who gets a queue's room within one job.

use serde_json::{Value, json};

use super::{
    rig::{Global, IDLE, Operator},
    volcano::command,
};
use crate::{
    harness::wait_until,
    kubernetes::rig::Namespace,
    manifests::{manifest, role, volcano},
};

fn queue(name: &str, spec: Value) -> Global {
    let mut queue = manifest("scheduling.volcano.sh/v1beta1", "Queue", spec);
    queue["metadata"]["name"] = name.into();
    Global::new(queue)
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn queues_close_and_open_with_their_parent_unless_they_were_closed_before() {
    // Two operators that both own the Queues would undo each other's writes.
    let _alone = Namespace::alone();
    let o = Operator::stopped();
    o.start("--operator-queues");
    let [top, middle, leaf, shut] =
        ["top", "middle", "leaf", "shut"].map(|name| format!("{}-{name}", o.namespace.name));
    let _queues = [
        queue(&top, json!({})),
        queue(&middle, json!({"parent": top})),
        queue(&leaf, json!({"parent": middle})),
        queue(&shut, json!({"parent": top})),
    ];
    let becomes = |state: &str, names: &[&str]| {
        for name in names {
            o.wait(&format!("queue/{name}"), &format!("jsonpath={{.status.state}}={state}"));
        }
    };
    becomes("Open", &[&top, &middle, &leaf, &shut]);
    command(&o, "CloseQueue", "Queue", &shut);
    command(&o, "CloseQueue", "Queue", &top);
    becomes("Closed", &[&top, &middle, &leaf, &shut]);

    let mut job = o.volcano(1, "true");
    job["spec"]["queue"] = leaf.as_str().into();
    o.apply("j", job);
    o.wait("vcjob/j", "jsonpath={.status.state.reason}=NotAdmitted");
    command(&o, "OpenQueue", "Queue", &shut);
    command(&o, "OpenQueue", "Queue", &top);
    becomes("Open", &[&top, &middle, &leaf]);
    o.wait_for_phase("vcjob/j", "Completed");
    assert_eq!(o.get(&format!("queue/{shut}"))["status"]["state"], "Closed");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn the_task_of_the_higher_class_gets_the_room_first() {
    let o = Operator::stopped();
    let name = &o.namespace.name;
    let _class = Global::new(json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name},
        "value": 100, "preemptionPolicy": "Never",
    }));
    let _queue = queue(name, json!({"capability": {"cpu": "30m"}}));
    o.start("");
    let [low, mut high] = ["low", "high"].map(|task| {
        let mut task = role(task, 2, &o.witness().script(&format!("note {task}; {IDLE}")));
        task["template"]["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": "10m"}});
        task
    });
    high["template"]["spec"]["priorityClassName"] = name.as_str().into();
    o.apply("j", volcano(json!({"queue": name, "minAvailable": 1, "tasks": [low, high]})));
    o.witness().wait_for_notes(3);
    assert_eq!(o.witness().notes(), ["high", "high", "low"]);
    assert_eq!(o.status("j").job.priority, 0);
    let events = o.kubectl("events --for vcjob/j");
    assert!(!events.contains("Ignored"), "{events}");
    o.kubectl("delete vcjob j");
    wait_until("it to end", || o.state("j").is_final());
}
