//! Kubeflow's training jobs, but for MPIJob.

use ganger_spec::Span;

use crate::support::*;

/// Each role is its key, and its fields but for the template.
pub fn training(kind: &str, settings: &str, roles: &[(&str, &str)]) -> String {
    let (map, container) = match kind {
        "TFJob" => ("tf", "tensorflow"),
        "PyTorchJob" => ("pytorch", "pytorch"),
        "XGBoostJob" => ("xgb", "xgboost"),
        "PaddleJob" => ("paddle", "paddle"),
        "JAXJob" => ("jax", "jax"),
        _ => ("mpi", "box"),
    };
    let template =
        format!("template: {{spec: {{containers: [{{name: {container}, image: busybox}}]}}}}");
    let roles: Vec<_> =
        roles.iter().map(|(key, fields)| format!("{key}: {{{template}, {fields}}}")).collect();
    manifest(
        "kubeflow.org/v1",
        kind,
        &format!("{map}ReplicaSpecs: {{{}}}, {settings}", roles.join(", ")),
    )
}

const MASTER: (&str, &str) = ("Master", "replicas: 1");
pub const WORKERS: (&str, &str) = ("Worker", "replicas: 2");

fn rules(kind: &str, settings: &str, roles: &[(&str, &str)]) -> serde_json::Value {
    field(&job(&training(kind, settings, roles)), "/succeed_when")
}

#[test]
fn tf_config_is_upstreams_text() {
    let text = training("TFJob", "", &[WORKERS, ("ps", ""), ("Evaluator", "")])
        .replace("name: j", "name: j, namespace: ml");
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    let worker = replica(&job, "worker", 1);
    let config = r#"TF_CONFIG={"cluster":{"evaluator":["j-evaluator-0.ml.svc:2222"],"ps":["j-ps-0.ml.svc:2222"],"worker":["j-worker-0.ml.svc:2222","j-worker-1.ml.svc:2222"]},"task":{"type":"worker","index":1},"environment":"cloud"}"#;
    assert_eq!(worker.env(), [config]);
    assert!(
        worker
            .on_host()
            .var("TF_CONFIG")
            .contains(r#""worker":["127.0.0.1:40000","127.0.0.1:40001"]"#)
    );
    assert_eq!(
        worker.hostnames(),
        [".ml.svc", "", ".ml", ".ml.svc.cluster.local"].map(|suffix| format!("j-worker-1{suffix}"))
    );
    assert_eq!(gangs(&job), ["job:1", "job:2", "job:1"]);

    let cluster = worker.on_cluster();
    assert_eq!(cluster["objects"][0]["metadata"]["name"], "j-worker-1");
    assert_eq!(cluster["objects"][0]["spec"]["selector"], cluster["pod"]["metadata"]["labels"]);
    assert_eq!(cluster["pod"]["metadata"]["labels"]["training.kubeflow.org/replica-index"], "1");
    let whole = "{apiVersion: kubeflow.org/v1, kind: TFJob, name: j, namespace: ml, objects: []}";
    assert_eq!(field(&job, "/kubernetes"), yaml(whole));
}

#[test]
fn a_tf_job_of_one_has_no_config_and_a_dynamic_one_a_sparse_one() {
    assert_eq!(
        replica(&job(&training("TFJob", "", &[("Worker", "")])), "worker", 0).env(),
        [""; 0]
    );
    let job = job(&training("TFJob", "enableDynamicWorker: true", &[WORKERS, ("PS", "")]));
    assert_eq!(
        replica(&job, "worker", 1).var("TF_CONFIG"),
        r#"{"cluster":{"worker":{"1":"j-worker-1.default.svc:2222"},"ps":["j-ps-0.default.svc:2222"]},"task":{"type":"worker","index":1}}"#
    );
    assert_eq!(
        replica(&job, "ps", 0).var("TF_CONFIG"),
        r#"{"cluster":{"worker":{},"ps":["j-ps-0.default.svc:2222"]},"task":{"type":"ps","index":0}}"#
    );
    assert_eq!((job.tasks["worker"].policies.len(), job.tasks["ps"].policies.len()), (0, 1));
}

#[test]
fn each_kind_has_its_own_verdict() {
    let all = "successPolicy: AllWorkers";
    let cleans_up = "runPolicy: {cleanPodPolicy: Running}";
    assert_eq!(rules("PyTorchJob", cleans_up, &[MASTER, WORKERS]), yaml("[{tasks: [master]}]"));
    assert_eq!(rules("TFJob", "", &[("Chief", ""), ("PS", "")]), yaml("[{tasks: [chief]}]"));
    assert_eq!(
        rules("TFJob", all, &[("Chief", ""), WORKERS]),
        yaml("[{tasks: [chief], linger: 5s}]")
    );
    assert_eq!(
        rules("TFJob", "", &[WORKERS]),
        yaml("[{tasks: [worker], indexes: '0', linger: 5s}]")
    );
    assert_eq!(
        rules("PyTorchJob", "elasticPolicy: {}", &[WORKERS]),
        yaml("[{tasks: [worker], count: 1, linger: 5s}]")
    );
    for (kind, settings) in [("TFJob", all), ("PyTorchJob", ""), ("JAXJob", "")] {
        assert_eq!(rules(kind, settings, &[WORKERS]), yaml("[{tasks: [worker]}]"), "{kind}");
    }
    assert_eq!(rules("PaddleJob", "", &[WORKERS]), yaml("[{tasks: [worker-0, worker-rest]}]"));
    for kind in ["PyTorchJob", "XGBoostJob", "PaddleJob"] {
        assert_eq!(
            rules(kind, "", &[MASTER, WORKERS]),
            yaml("[{tasks: [master], linger: 5s}]"),
            "{kind}"
        );
    }
}

#[test]
fn pytorch_ranks_follow_the_master() {
    let job = job(&training("PyTorchJob", "nprocPerNode: '4'", &[WORKERS, MASTER]));
    for (task, index, rank) in [("master", 0, 0), ("worker", 1, 2)] {
        let expected = format!(
            "MASTER_ADDR=j-master-0 MASTER_PORT=23456 PET_MASTER_ADDR=j-master-0 \
             PET_MASTER_PORT=23456 PET_NNODES=3 PET_NODE_RANK={rank} PET_NPROC_PER_NODE=4 \
             PYTHONUNBUFFERED=1 RANK={rank} WORLD_SIZE=12"
        );
        assert_eq!(replica(&job, task, index).env().join(" "), expected);
    }
    assert_eq!(field(&job, "/tasks/master/ports"), yaml("{pytorchjob-port: '23456'}"));
    assert_eq!(job.port_count(), 1);
}

#[test]
fn elastic_pytorch_meets_at_the_first_worker() {
    let policy = "elasticPolicy: {minReplicas: 2, maxReplicas: 5, maxRestarts: 9, rdzvId: run,
        standalone: true, nProcPerNode: 2, rdzvConf: [{key: a, value: b}, {key: c, value: d}]}";
    let elastic = job(&training("PyTorchJob", policy, &[("Worker", "replicas: 4")]));
    assert_eq!(
        replica(&elastic, "worker", 3).env().join(" "),
        "PET_MAX_RESTARTS=9 PET_NNODES=2:5 PET_NPROC_PER_NODE=2 PET_RDZV_BACKEND=c10d \
         PET_RDZV_CONF=a=b,c=d PET_RDZV_ENDPOINT=j-worker-0:23456 PET_RDZV_ID=run PET_STANDALONE=1 \
         PYTHONUNBUFFERED=1"
    );
    assert_eq!(gangs(&elastic), ["job:2"]);
    let plain = job(&training("PyTorchJob", "", &[WORKERS]));
    assert_eq!(
        replica(&plain, "worker", 0).env(),
        ["PET_NNODES=2", "PET_NPROC_PER_NODE=auto", "PYTHONUNBUFFERED=1"]
    );
}

#[test]
fn xgboost_paddle_and_jax_get_upstreams_variables() {
    let env = |text: &str, task, index| replica(&job(text), task, index).env().join(" ");
    let port = "image: busybox, ports: [{name: xgboostjob-port, containerPort: 9991}]";
    assert_eq!(
        env(
            &training("XGBoostJob", "", &[MASTER, WORKERS]).replacen("image: busybox", port, 1),
            "worker",
            0
        ),
        "MASTER_ADDR=j-master-0 MASTER_PORT=9991 PYTHONUNBUFFERED=1 RANK=1 \
         WORKER_ADDRS=j-worker-0,j-worker-1 WORKER_PORT=9999 WORLD_SIZE=3"
    );
    assert_eq!(
        env(&training("JAXJob", "", &[WORKERS]), "worker", 1),
        "COORDINATOR_ADDRESS=j-worker-0 COORDINATOR_PORT=6666 NUM_PROCESSES=2 PROCESS_ID=1 \
         PYTHONUNBUFFERED=1"
    );
    let alone = training("PaddleJob", "", &[WORKERS]);
    let served = training("PaddleJob", "", &[MASTER, WORKERS]);
    for (text, task, middle) in [
        (&alone, "worker-0", "10.0.0.9:36543 PADDLE_NNODES=2 POD_IP_DUMMY=10.0.0.9"),
        (&alone, "worker-rest", "j-worker-0:36543 PADDLE_NNODES=2"),
        (
            &served,
            "master",
            "10.0.0.9:36543 PADDLE_NNODES=3 PADDLE_SERVER_NUM=1 POD_IP_DUMMY=10.0.0.9",
        ),
        (&served, "worker", "j-master-0:36543 PADDLE_NNODES=3 PADDLE_TRAINER_NUM=1"),
    ] {
        assert_eq!(
            env(text, task, 0),
            format!("PADDLE_JOB_ID=j PADDLE_MASTER={middle} PYTHONUNBUFFERED=1")
        );
    }
    assert_eq!(replica(&job(&alone), "worker-rest", 0).hostnames()[0], "j-worker-1");
}

#[test]
fn restart_policies_and_the_run_policy_become_the_jobs_lifecycle() {
    let settings =
        "runPolicy: {backoffLimit: 4, activeDeadlineSeconds: 60, ttlSecondsAfterFinished: 5,
        suspend: true, cleanPodPolicy: All, schedulingPolicy: {queue: lab, minAvailable: 3}}";
    let roles = [
        ("Chief", ""),
        ("PS", "restartPolicy: OnFailure"),
        ("Worker", "replicas: 3, restartPolicy: ExitCode"),
    ];
    let text = training("TFJob", settings, &roles);
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    assert_eq!(policies(&job.tasks["chief"]), ["AttemptFailed FailJob"]);
    assert_eq!(policies(&job.tasks["ps"]), ["AttemptFailed RestartReplica"]);
    assert_eq!(
        policies(&job.tasks["worker"]),
        ["AttemptFailed 128-255 RestartReplica", "AttemptFailed FailJob"]
    );
    assert!(job.suspend_resets_timeout);
    assert_eq!(
        (job.max_restarts, job.timeout, job.ttl),
        (Some(4), Some(Span::secs(60)), Some(Span::secs(5)))
    );
    assert_eq!((job.suspended, job.queue().as_str()), (true, "lab"));
    assert_eq!(gangs(&job), ["job:1"; 3]);
}

#[test]
fn what_upstream_rejects_is_an_error_at_its_field() {
    let refused = |kind, settings, roles: &[_], path: &str, words| {
        assert_refused(&training(kind, settings, roles), &format!("spec.{path}"), words);
    };
    refused("TFJob", "", &[("Chief", ""), MASTER], "tfReplicaSpecs", "both");
    refused(
        "PyTorchJob",
        "",
        &[("Master", "")],
        "pytorchReplicaSpecs.Master.replicas",
        "must state",
    );
    refused("PyTorchJob", "", &[("worker", "")], "pytorchReplicaSpecs.worker", "no role");
    refused("PyTorchJob", "elasticPolicy: {}", &[MASTER], "pytorchReplicaSpecs.Worker", "required");
    refused("PyTorchJob", "nprocPerNode: 2", &[MASTER], "nprocPerNode", "put it in quotes");
    refused("XGBoostJob", "", &[WORKERS], "xgbReplicaSpecs.Master", "required");
    refused(
        "JAXJob",
        "",
        &[("Worker", "replicas: 2000000000")],
        "jaxReplicaSpecs.Worker.replicas",
        "at most",
    );
    let misnamed = training("JAXJob", "", &[WORKERS]).replace("name: jax", "name: box");
    assert_refused(
        &misnamed,
        "spec.jaxReplicaSpecs.Worker.template.spec.containers",
        "named `jax`",
    );
}
