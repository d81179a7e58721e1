//! Changing the replicas of a job that runs.

use serde_json::{Value, json};

use super::rig::{IDLE, Operator};
use crate::{
    harness::{assert_mentions, wait_until},
    manifests::{role, volcano},
};

#[track_caller]
fn wait_for_pods(o: &Operator, names: &[&str]) {
    wait_until(&format!("the pods {names:?}"), || o.pod_names("ganger.dev/attempt") == names);
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_volcano_job_keeps_its_pods_as_it_grows_and_shrinks_to_nothing() {
    let o = Operator::new();
    let resize = |masters: u32, workers: u32| {
        let work = "note w$VC_TASK_INDEX-of-$VC_WORKER_NUM; [ $VC_TASK_INDEX = 3 ] || hold end";
        let worker = role("worker", workers, &o.witness().script(work));
        let mut master = role("master", masters, &o.witness().script("note m; hold end"));
        master["dependsOn"] = json!({"name": ["worker"]});
        o.apply(
            "j",
            volcano(json!({"plugins": {"svc": [], "env": []}, "tasks": [master, worker]})),
        );
    };
    let hosts = || o.get("configmap/j-svc")["data"]["VC_WORKER_HOSTS"].take();
    let uids = || ["pod/j-master-0", "pod/j-worker-0"].map(|pod| o.uid(pod));
    resize(1, 2);
    o.witness().wait_for_notes(3);
    let first = uids();

    resize(1, 4);
    // The minimum stays what it was at the first size.
    assert_eq!(o.wait("vcjob/j", "jsonpath={.status.succeeded}=1")["minAvailable"], 3);
    o.witness().wait_for_notes(5);
    assert_eq!(o.witness().notes(), ["m", "w0-of-2", "w1-of-2", "w2-of-4", "w3-of-4"]);
    assert_eq!(hosts(), "j-worker-0.j,j-worker-1.j,j-worker-2.j,j-worker-3.j");

    // The highest indexes go, whether they run or have ended.
    o.kill_server();
    resize(1, 1);
    o.start("");
    wait_for_pods(&o, &["j-master-0", "j-worker-0"]);
    wait_until("the shorter list", || hosts() == "j-worker-0.j");
    assert_eq!(uids(), first);

    resize(0, 0);
    wait_for_pods(&o, &[]);
    let status = o.wait("vcjob/j", "jsonpath={.status.state.reason}=NoReplicas");
    assert_eq!(status["state"]["phase"], "Running");

    // A closed queue lets no job grow, and the resize is tried again.
    o.apply_queues(&["name: default, closed: true"]);
    resize(1, 1);
    wait_until("the refusal", || o.kubectl("events --for vcjob/j").contains("closed"));
    assert_eq!(o.get("vcjob/j")["status"]["state"]["phase"], "Running");
    o.apply_queues(&["name: default"]);
    o.witness().wait_for_notes(7);
    o.witness().release("end");
    let status = o.wait_for_phase("vcjob/j", "Completed");
    assert_eq!((&status["succeeded"], &status["retryCount"]), (&json!(2), &Value::Null));
    assert_eq!(status["controlledResources"], json!({"plugin-env": "env", "plugin-svc": "svc"}));
    assert_eq!((o.jobs().len(), o.witness().notes().len()), (1, 7));
    assert!(!status["conditions"].to_string().contains("Restarting"), "{status}");
    o.assert_nothing_is_reserved();
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn an_elastic_pytorch_job_is_scaled_without_losing_a_worker() {
    let o = Operator::new();
    let script = format!("note $HOSTNAME-of-$PET_NNODES; {IDLE}");
    let mut job = o.training(["PyTorchJob", "pytorch", "pytorch"], &[("Worker", 2, &script)]);
    job["spec"]["elasticPolicy"] = json!({"minReplicas": 1, "maxReplicas": 4});
    // Kueue holds a job by this field, and lifts it.
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "q"});
    job["spec"]["runPolicy"] = json!({"suspend": true});
    o.apply("j", job);
    o.wait("pytorchjob/j", "condition=Suspended");
    o.patch("pytorchjob/j", json!({"spec": {"runPolicy": {"suspend": false}}}));
    o.witness().wait_for_notes(2);
    let uids = || ["pod/j-worker-0", "pod/j-worker-1"].map(|pod| o.uid(pod));
    let first = uids();

    o.kubectl("scale pytorchjob/j --replicas 3");
    o.wait("pytorchjob/j", "jsonpath={.status.replicaStatuses.Worker.active}=3");
    o.witness().wait_for_notes(3);
    assert_eq!(o.witness().notes(), [0, 1, 2].map(|index| format!("j-worker-{index}-of-1:4")));
    o.get("service/j-worker-2");
    o.kubectl("scale pytorchjob/j --replicas 2");
    wait_for_pods(&o, &["j-worker-0", "j-worker-1"]);
    assert_eq!(uids(), first);

    o.kubectl("scale pytorchjob/j --replicas 0");
    wait_for_pods(&o, &[]);
    o.kubectl("scale pytorchjob/j --replicas 1");
    o.witness().wait_for_notes(4);
    o.wait("pytorchjob/j", "condition=Running");
    assert_eq!(o.jobs().len(), 1);
    let events = o.kubectl("events --for pytorchjob/j");
    assert_mentions(&events, &["Resized", "worker: 3"]);
    assert!(!events.contains("Ignored"), "{events}");
}
