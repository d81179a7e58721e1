//! Kubeflow's kinds.

use std::{env, process::Command};

use serde_json::{Value, json};

use super::rig::Operator;
use crate::harness::{Running, assert_mentions};

const PYTORCH: [&str; 3] = ["PyTorchJob", "pytorch", "pytorch"];

fn last_message(status: &Value) -> &str {
    status["conditions"].as_array().unwrap().last().unwrap()["message"].as_str().unwrap()
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_pytorch_job_is_suspended_resumed_and_expires() {
    let o = Operator::new();
    let script = "note $RANK-of-$WORLD_SIZE-at-$MASTER_ADDR; hold end";
    let mut job = o.training(PYTORCH, &[("Master", 1, script), ("Worker", 1, script)]);
    job["spec"]["runPolicy"] = json!({"suspend": true});
    o.apply("j", job);
    o.wait("pytorchjob/j", "condition=Suspended");
    assert!(o.namespace.pods().is_empty());
    o.kubectl("scale pytorchjob/j --replicas 2");
    o.patch("pytorchjob/j", json!({"spec": {"runPolicy": {"suspend": false}}}));
    o.wait("pytorchjob/j", "condition=Running");
    o.wait("pytorchjob/j", "jsonpath={.status.replicaStatuses.Worker.active}=2");
    assert_mentions(&o.kubectl("get pytorchjob"), &["STATE", "Running"]);
    o.witness().wait_for_notes(3);
    assert_eq!(o.witness().notes(), [0, 1, 2].map(|rank| format!("{rank}-of-3-at-j-master-0")));

    o.witness().release("end");
    let status = o.wait("pytorchjob/j", "condition=Succeeded");
    assert_eq!(status["replicaStatuses"]["Master"]["succeeded"], 1);
    assert!(status["completionTime"].is_string());
    assert_mentions(
        &o.kubectl("describe pytorchjob j"),
        &["PyTorchJobSucceeded", "Events:", "Completed"],
    );
    o.patch("pytorchjob/j", json!({"spec": {"runPolicy": {"ttlSecondsAfterFinished": 1}}}));
    o.wait_until_none("pytorchjobs,pods,services");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_tf_job_succeeds_only_once_its_servers_have_gone() {
    let o = Operator::new();
    let server = "trap 'note stopping; hold gone; exit' TERM; note ps; hold never";
    let roles = [("PS", 1, server), ("Worker", 2, "echo $TF_CONFIG; hold end")];
    o.apply("j", o.training(["TFJob", "tf", "tensorflow"], &roles));
    o.wait("tfjob/j", "jsonpath={.status.replicaStatuses.Worker.active}=2");
    assert_eq!(o.pod_names("training.kubeflow.org/job-role=master"), ["j-worker-0"]);
    o.witness().wait_for_notes(1);
    o.witness().release("end");
    o.witness().wait_for_notes(2);
    let status = o.wait("tfjob/j", "jsonpath={.status.replicaStatuses.Worker.succeeded}");
    assert!(!status["conditions"].to_string().contains("Succeeded"), "{status}");
    o.witness().release("gone");
    o.wait("tfjob/j", "condition=Succeeded");
    assert!(o.namespace.pods().iter().all(|pod| pod["status"]["phase"] != "Running"));
    assert_mentions(&o.kubectl("logs j-worker-0"), &["j-ps-0."]);
    assert_mentions(&o.kubectl("get tfjob"), &["Succeeded"]);
    assert_mentions(&o.kubectl("describe tfjob j"), &["TFJobSucceeded", "Submitted"]);
    o.kubectl("delete tfjob j");
    o.wait_until_none("pods,services");
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn under_a_minimal_definition_a_malformed_job_fails_and_delays_no_other() {
    let o = Operator::new();
    let job = |script| o.training(["XGBoostJob", "xgb", "xgboost"], &[("Master", 1, script)]);
    let (mut typo, mut nonsense, mut failing) = (job("true"), job("true"), job("exit 3"));
    typo["spec"]["xgbReplicaSpecs"]["Master"]["replicas"] = "one".into();
    nonsense["spec"] = json!([1]);
    failing["spec"]["runPolicy"] = json!({"cleanPodPolicy": "All"});
    for (name, job) in [("a", typo), ("b", nonsense), ("c", failing), ("d", job("true"))] {
        o.apply(name, job);
    }
    o.wait("xgboostjob/d", "condition=Succeeded");
    for (name, cause) in
        [("a", "spec.xgbReplicaSpecs.Master.replicas"), ("b", "spec"), ("c", "code 3")]
    {
        assert_mentions(
            last_message(&o.wait(&format!("xgboostjob/{name}"), "condition=Failed")),
            &[cause],
        );
    }
    o.kubectl("wait --for delete pod/c-master-0");
    assert_eq!(o.jobs().len(), 2);
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn jax_and_paddle_jobs_count_all_their_workers() {
    let o = Operator::new();
    for words in [["JAXJob", "jax", "jax"], ["PaddleJob", "paddle", "paddle"]] {
        o.apply(words[1], o.training(words, &[("Worker", 2, "true")]));
    }
    for object in ["jaxjob/jax", "paddlejob/paddle"] {
        let status = o.wait(object, "condition=Succeeded");
        assert_eq!(status["replicaStatuses"]["Worker"]["succeeded"], 2);
    }
}

const CLIENT: &str = r#"
import sys
from kubeflow.training import TrainingClient, models
from kubernetes.client import V1Container, V1ObjectMeta, V1PodSpec, V1PodTemplateSpec

def role(replicas):
    container = V1Container(name="pytorch", image="busybox", image_pull_policy="Never",
                            command=["sh", "-c", "echo rank $RANK of $WORLD_SIZE"])
    template = V1PodTemplateSpec(spec=V1PodSpec(containers=[container]))
    return models.KubeflowOrgV1ReplicaSpec(replicas=replicas, template=template)

client = TrainingClient(namespace=sys.argv[1])
client.create_job(models.KubeflowOrgV1PyTorchJob(
    api_version="kubeflow.org/v1", kind="PyTorchJob", metadata=V1ObjectMeta(name="j"),
    spec=models.KubeflowOrgV1PyTorchJobSpec(
        run_policy=models.KubeflowOrgV1RunPolicy(),
        pytorch_replica_specs={"Master": role(1), "Worker": role(1)})))
client.wait_for_job_conditions("j", wait_timeout=50, polling_interval=1)
print("succeeded:", client.is_job_succeeded("j"))
print(client.get_job_logs("j", verbose=True))
client.delete_job("j")
"#;

#[test]
#[ignore = "needs Kubernetes, upstream's definitions and kubeflow-training"]
fn kubeflows_python_client_creates_a_job_waits_for_it_and_reads_its_logs() {
    let python =
        env::var("GANGER_TEST_KUBEFLOW").expect("GANGER_TEST_KUBEFLOW: a Python with the client");
    let o = Operator::new();
    let client = Running::start(Command::new(python).args(["-c", CLIENT, &o.namespace.name]));
    client.finish().exits(0).mentions(&["succeeded: True", r"'j-master-0': 'rank 0 of 2\n'"]);
    o.wait_until_none("pytorchjobs,pods");
}
