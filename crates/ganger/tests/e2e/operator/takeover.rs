//! An operator that has lost its store.

use std::fs;

use serde_json::{Value, json};

use super::rig::{Global, Operator};
use crate::{
    harness::{Sandbox, assert_mentions, wait_until},
    kubernetes::{
        installations::set_lease_duration,
        rig::{Namespace, kubeconfig, kubectl, wait_long},
    },
    manifests::{manifest, pod, role, volcano},
};

fn lose_store(g: &Sandbox, namespace: &Namespace) {
    g.kill_server();
    fs::remove_dir_all(&g.home).unwrap();
    set_lease_duration(namespace, 1);
}

/// A batch Job of three indexes, one at a time, of which the second holds.
fn indexed(o: &Operator, name: &str) -> Value {
    let script =
        format!("note {name}$JOB_COMPLETION_INDEX; [ $JOB_COMPLETION_INDEX != 1 ] || hold end");
    let spec = json!({
        "managedBy": "ganger.dev/operator", "completionMode": "Indexed", "completions": 3,
        "template": pod("c", "Never", &o.witness().script(&script)),
    });
    manifest("batch/v1", "Job", spec)
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn an_empty_store_goes_on_with_each_object_and_runs_nothing_twice() {
    let o = Operator::new();
    let task = |name, replicas, script| role(name, replicas, &o.witness().script(script));

    let gang = task("t", 2, "note gang$VC_TASK_INDEX; [ $VC_TASK_INDEX = 0 ] || hold end");
    o.apply("gang", volcano(json!({"plugins": {"env": [], "svc": []}, "tasks": [gang]})));
    let mut client = task("client", 1, "note client; hold end");
    client["dependsOn"] = json!({"name": ["server"]});
    let tasks = [task("server", 1, "note server; hold end"), client];
    o.apply("helper", volcano(json!({"minAvailable": 1, "tasks": tasks})));
    o.apply("meanwhile", o.volcano(1, "note meanwhile; hold down"));
    o.apply("deleted", o.volcano(1, "note deleted; hold never"));
    o.apply("indexed", indexed(&o, "indexed"));
    o.apply("vague", indexed(&o, "vague"));

    let name = o.namespace.name.as_str();
    let mut queue =
        manifest("scheduling.volcano.sh/v1beta1", "Queue", json!({"capability": {"cpu": "10m"}}));
    queue["metadata"]["name"] = name.into();
    let _queue = Global::new(queue);
    let queued = |script| {
        let mut job = o.volcano(1, script);
        job["spec"]["queue"] = name.into();
        let container = &mut job["spec"]["tasks"][0]["template"]["spec"]["containers"][0];
        container["resources"] = json!({"requests": {"cpu": "10m"}});
        job
    };
    o.apply("aborted", queued("hold never"));
    o.wait_for_phase("vcjob/aborted", "Running");
    o.ok("suspend aborted");
    o.wait_for_phase("vcjob/aborted", "Aborted");
    o.apply("holder", queued("note holder; hold end"));
    o.wait_for_phase("vcjob/holder", "Running");
    o.apply("waiter", queued("note waiter"));
    o.wait("vcjob/waiter", "jsonpath={.status.state.reason}=QueueCeiling");
    o.witness().wait_for_notes(11);
    for object in ["vcjob/gang", "job/indexed", "job/vague"] {
        o.wait(object, "jsonpath={.status.succeeded}=1");
    }
    let first_of_vague =
        "pods -l batch.kubernetes.io/job-name=vague --field-selector status.phase=Succeeded";
    o.kubectl(&format!("delete {first_of_vague}"));
    let id_of = |name: &str| o.jobs().iter().find(|job| job.name.as_str() == name).unwrap().id;
    let gang = id_of("gang");

    lose_store(&o, &o.namespace);
    o.witness().release("down");
    o.wait("pod/meanwhile-t-0", "jsonpath={.status.phase}=Succeeded");
    o.kubectl("delete vcjob deleted");
    o.start("");

    o.wait_for_phase("vcjob/meanwhile", "Completed");
    // Its first index and its last look alike now.
    let status = o.wait("job/vague", "condition=Failed");
    assert_mentions(&status.to_string(), &["cannot tell which are left to run"]);
    wait_until("the waiter's turn", || o.run("why waiter --json").output.contains("queue_ceiling"));
    wait_until("the other jobs", || o.jobs().len() == 8);
    assert_eq!(id_of("gang"), gang);
    assert!(id_of("waiter") > gang);

    o.witness().release("end");
    for job in ["gang", "helper", "holder", "waiter"] {
        o.wait_for_phase(&format!("vcjob/{job}"), "Completed");
    }
    assert_eq!(o.wait("job/indexed", "condition=Complete")["completedIndexes"], "0-2");
    assert_eq!(o.get("vcjob/gang")["status"]["succeeded"], 2);
    assert_eq!(o.get("vcjob/aborted")["status"]["state"]["phase"], "Aborted");
    assert_mentions(&o.kubectl("describe vcjob gang"), &["TakenOver"]);
    assert_eq!(
        o.witness().notes().join(" "),
        "client deleted gang0 gang1 holder indexed0 indexed1 indexed2 meanwhile server vague0 vague1 waiter"
    );
    wait_until("the deleted job's pod to go", || {
        o.pod_names("volcano.sh/job-name=deleted").is_empty()
    });
    o.wait_until_none("podtemplates,services");
    assert_eq!(o.kubectl("get pods -o jsonpath={..finalizers}"), "");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_namespace_that_is_deleted_while_no_controller_runs_goes_with_the_next() {
    let (o, home, g) = (Operator::stopped(), Namespace::shared(), Sandbox::without_server());
    let doomed = &o.namespace.name;
    let options =
        format!("{} --operator --operator-namespace {doomed}", home.options(&kubeconfig()));
    g.start_server_with(&options);
    o.apply("sleeper", o.volcano(1, "note up; hold never"));
    let task = o.namespace.task("note up; hold never", json!({}));
    g.submit(&json!({"kubernetes": {"namespace": doomed}, "tasks": {"t": task}}).to_string());
    o.witness().wait_for_notes(2);

    lose_store(&g, &home);
    kubectl(&format!("delete namespace {doomed} --wait=false")).exits(0);
    g.start_server_with(&options);
    wait_long("the namespace to go", || {
        kubectl(&format!("get namespace {doomed} --ignore-not-found -o name"))
            .exits(0)
            .text()
            .is_empty()
    });
}
