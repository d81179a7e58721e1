//! Volcano's kinds.

use ganger_api::JobState;
use serde_json::{Value, json};

use super::rig::{Global, Operator};
use crate::{
    harness::{assert_mentions, wait_until},
    manifests::{manifest, role, volcano},
};

pub fn command(o: &Operator, action: &str, kind: &str, name: &str) {
    let found = o.get(&format!("{}/{name}", if kind == "Job" { "vcjob" } else { "queue" }));
    let (version, uid) = (&found["apiVersion"], &found["metadata"]["uid"]);
    let target = json!({"apiVersion": version, "kind": kind, "name": name, "uid": uid});
    o.apply("c", json!({"apiVersion": "bus.volcano.sh/v1alpha1", "kind": "Command", "action": action, "target": target}));
    o.wait_until_none("commands");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_job_with_depends_on_is_applied_awaited_described_and_deleted() {
    let o = Operator::new();
    let script = |body| o.witness().script(body);
    let mut server = role("server", 1, &script("hold ready; touch /tmp/up; hold end"));
    server["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["cat", "/tmp/up"]}, "periodSeconds": 1});
    let mut client = role("client", 2, &script("note client; echo hello; hold end"));
    client["dependsOn"] = json!({"name": ["server"]});
    client["partitionPolicy"] = json!({"totalPartitions": 2, "partitionSize": 1});
    o.apply("j", volcano(json!({"plugins": {"svc": []}, "tasks": [server, client]})));

    assert_eq!(o.wait("vcjob/j", "jsonpath={.status.running}=1")["state"]["phase"], "Pending");
    assert_eq!(o.pod_names("volcano.sh/job-name=j"), ["j-server-0"]);
    o.witness().release("ready");
    assert_eq!(o.wait_for_phase("vcjob/j", "Running")["running"], 3);
    assert_mentions(&o.kubectl("get vcjob"), &["STATUS", "Running"]);
    assert_eq!(o.pod_names("volcano.sh/task-spec=client"), ["j-client-0", "j-client-1"]);
    assert_eq!(o.pod_names("volcano.sh/partition-id=1"), ["j-client-1"]);
    let owner = o.get("pod/j-client-1")["metadata"]["ownerReferences"][0].take();
    assert_eq!(owner["uid"], o.get("vcjob/j")["metadata"]["uid"]);
    assert_eq!(o.state("j"), JobState::Running);

    o.kill_server();
    o.start("");
    o.witness().release("end");
    let status = o.wait_for_phase("vcjob/j", "Completed");
    assert_eq!(status["taskStatusCount"]["client"]["phase"], json!({"Succeeded": 2}));
    assert!(o.namespace.pods().iter().all(|pod| pod["status"]["phase"] == "Succeeded"));
    assert_eq!((o.jobs().len(), o.witness().notes().len()), (1, 2));
    assert_eq!(o.kubectl("logs j-client-0"), "hello\n");
    assert_mentions(&o.kubectl("describe vcjob j"), &["Events:", "Submitted", "Ganger's job"]);
    o.kubectl("delete vcjob j");
    o.wait_until_none("pods,services,podtemplates");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn deleting_a_job_ends_its_pods_also_while_the_controller_is_down() {
    let o = Operator::new();
    for name in ["seen", "unseen"] {
        o.apply(name, o.volcano(1, "note up; hold end"));
    }
    o.witness().wait_for_notes(2);
    o.kubectl("delete vcjob seen");
    o.reaches("seen", JobState::Cancelled);
    o.kill_server();
    o.kubectl("delete vcjob unseen --cascade=foreground");
    o.start("");
    o.reaches("unseen", JobState::Cancelled);
    o.wait_until_none("pods");
    assert_eq!(o.witness().notes().len(), 2);
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn commands_and_edits_steer_a_job() {
    let o = Operator::new();
    let class = &o.namespace.name;
    let _class = Global::new(json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": class}, "value": 70,
    }));
    o.apply("j", o.volcano(1, "note up; hold end"));
    o.witness().wait_for_notes(1);
    o.patch("vcjob/j", json!({"spec": {"priorityClassName": class}}));
    wait_until("the priority", || o.status("j").job.priority == 70);
    command(&o, "AbortJob", "Job", "j");
    o.wait_for_phase("vcjob/j", "Aborted");
    command(&o, "ResumeJob", "Job", "j");
    o.witness().wait_for_notes(2);

    o.apply("j", o.volcano(2, "note up; hold end"));
    o.wait("vcjob/j", "jsonpath={.status.running}=2");
    o.witness().wait_for_notes(3);
    command(&o, "RestartJob", "Job", "j");
    o.witness().wait_for_notes(5);
    command(&o, "CompleteJob", "Job", "j");
    assert_eq!(o.wait_for_phase("vcjob/j", "Completed")["retryCount"], 2);
    assert_eq!(o.witness().notes().len(), 5);
    o.assert_nothing_is_reserved();
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_queue_is_shared_with_native_jobs_and_a_waiting_job_says_why() {
    let o = Operator::stopped();
    o.start("--operator-queues");
    let (name, object) = (&o.namespace.name, format!("queue/{}", o.namespace.name));
    let mut job = o.volcano(1, "true");
    job["spec"]["queue"] = name.as_str().into();
    job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "10m"}});
    o.apply("early", job.clone());
    o.wait("vcjob/early", "jsonpath={.status.state.reason}=NotAdmitted");
    let mut queue =
        manifest("scheduling.volcano.sh/v1beta1", "Queue", json!({"capability": {"cpu": "10m"}}));
    queue["metadata"]["name"] = name.as_str().into();
    let queue = Global::new(queue);
    o.wait_for_phase("vcjob/early", "Completed");

    let task = o.namespace.task("note up; hold end", json!({}));
    o.submit(&json!({"queue": name, "tasks": {"t": task}}).to_string());
    o.witness().wait_for_notes(1);
    o.apply("late", job);
    o.wait("vcjob/late", "jsonpath={.status.state.reason}=QueueCeiling");
    assert_mentions(&o.kubectl("events --for vcjob/late"), &["Waiting", "ceiling"]);
    assert_eq!(o.wait(&object, "jsonpath={.status.pending}=1")["allocated"]["cpu"], "10m");
    command(&o, "CloseQueue", "Queue", name);
    o.wait(&object, "jsonpath={.status.state}=Closing");
    o.witness().release("end");
    o.wait(&object, "jsonpath={.status.state}=Closed");
    drop(queue);
    wait_until("the queue to go", || !o.ok("queue ls").text().contains(name));
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn flows_and_cron_jobs_make_jobs() {
    let o = Operator::new();
    let spec = |script| o.volcano(1, script)["spec"].take();
    let flow = |kind, spec: Value| manifest("flow.volcano.sh/v1alpha1", kind, spec);
    let steps = json!([{"name": "a"}, {"name": "b", "dependsOn": {"targets": ["a"]}}]);
    o.apply("f", flow("JobFlow", json!({"flows": steps, "jobRetainPolicy": "delete"})));
    o.apply("a", flow("JobTemplate", spec("note a; hold a")));
    o.apply("b", flow("JobTemplate", spec("note b")));
    assert_eq!(o.wait_for_phase("jobflow/f", "Running")["runningJobs"], json!(["f-a"]));
    assert_eq!(o.kubectl("get vcjob -o name").lines().count(), 1);
    o.witness().release("a");
    assert_eq!(o.wait_for_phase("jobflow/f", "Succeed")["completedJobs"], json!(["f-a", "f-b"]));
    o.wait_until_none("vcjob");
    assert_eq!(o.witness().notes(), ["a", "b"]);

    let cron = json!({"schedule": "@every 2s", "jobTemplate": {"spec": spec("note c")}});
    o.apply("c", manifest("batch.volcano.sh/v1alpha1", "CronJob", cron));
    o.wait("cronvcjob/c", "jsonpath={.status.lastSuccessfulTime}");
    assert_eq!(o.witness().notes()[2], "c");
    o.kubectl("delete cronvcjob c");
    o.wait_until_none("vcjob,pods");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn pods_that_min_success_cuts_short_are_not_counted_as_succeeded() {
    let o = Operator::new();
    let short = role("short", 1, &o.witness().script("hold end"));
    let long = role("long", 2, &o.witness().script("trap 'exit 0' TERM; note up; hold never"));
    o.apply("j", volcano(json!({"minSuccess": 1, "tasks": [short, long]})));
    o.witness().wait_for_notes(2);
    o.witness().release("end");
    let status = o.wait_for_phase("vcjob/j", "Completed");
    assert_eq!((&status["succeeded"], &status["failed"]), (&json!(1), &Value::Null));
}
