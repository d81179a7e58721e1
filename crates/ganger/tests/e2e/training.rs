//! Real PyTorch, TensorFlow, JAX, XGBoost and Open MPI, under manifests and under `framework`.

use std::{env, fs, path::Path};

use ganger_api::JobState::Succeeded;
use serde_json::{Value, json};

use crate::{
    harness::{Process, Sandbox, wait_for},
    manifests::{manifest, pod, submit},
};

/// A sandbox in which `python` is the one that `variable` names.
pub fn with_python(variable: &str) -> Sandbox {
    let python = env::var(variable).unwrap_or_else(|_| panic!("{variable} must name a python"));
    let g = Sandbox::with_server("--cpus 8");
    fs::create_dir(g.path("bin")).unwrap();
    g.write("bin/script", format!("#!/bin/sh\nexec {} \"$@\"", shlex::try_quote(&python).unwrap()));
    // Made by another process, so that no thread of ours can hold it open while it is executed.
    g.spawn_script("install bin/script bin/python").finish().exits(0);
    g
}

/// Submits with that `python` first on the path.
pub fn submit_file(g: &Sandbox, file: &str) -> String {
    let script = format!(r#"PATH="$PWD/bin:$PATH" "$0" submit --on-host --timeout 5m {file}"#);
    g.spawn_script(&script).finish().exits(0).text().trim_end().to_owned()
}

/// Training takes longer than the sandbox waits for one command.
fn succeeds(g: &Sandbox, job: &str) -> String {
    let logs = || g.ok(&format!("logs --all {job}")).output;
    let mut wait = g.command(&format!("wait {job}"));
    assert!(wait.output().unwrap().status.success(), "{}", logs());
    g.ends(job, Succeeded);
    logs()
}

fn kubeflow(kind: &str, map: &str, container: &str, roles: &[(&str, u32)], script: &str) -> Value {
    let mut template = pod(container, "Never", script);
    template["spec"]["restartPolicy"].take();
    let role = |(name, replicas): &(&str, u32)| {
        (
            name.to_string(),
            json!({"replicas": replicas, "restartPolicy": "Never", "template": template}),
        )
    };
    manifest("kubeflow.org/v1", kind, json!({map: Value::Object(roles.iter().map(role).collect())}))
}

const ALL_REDUCE: &str = r#"
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
with open("sums." + os.environ["GANGER_JOB"], "a") as sums:
    print(total.item(), file=sums)
dist.barrier()
dist.destroy_process_group()
"#;

#[test]
#[ignore = "needs PyTorch, in the python that $GANGER_TEST_PYTORCH names"]
fn three_ranks_all_reduce_in_a_pytorch_job_and_natively_side_by_side() {
    let g = with_python("GANGER_TEST_PYTORCH");
    g.write("sum.py", ALL_REDUCE);
    let roles = [("Master", 1), ("Worker", 2)];
    let job = kubeflow("PyTorchJob", "pytorchReplicaSpecs", "pytorch", &roles, "python sum.py");
    g.write("manifest.json", job.to_string());
    g.write("native.yaml", "framework: pytorch\ntasks: {rank: {run: python sum.py, replicas: 3}}");
    for job in ["manifest.json", "manifest.json", "native.yaml"].map(|file| submit_file(&g, file)) {
        succeeds(&g, &job);
        assert_eq!(g.lines(&format!("sums.{job}")), ["6"; 3]);
    }
}

#[test]
#[ignore = "needs PyTorch, in the python that $GANGER_TEST_PYTORCH names"]
fn torchrun_needs_no_arguments_natively_or_in_an_elastic_job() {
    let g = with_python("GANGER_TEST_PYTORCH");
    g.write("sum.py", ALL_REDUCE);
    let torchrun = "python -m torch.distributed.run sum.py";
    let mut job =
        kubeflow("PyTorchJob", "pytorchReplicaSpecs", "pytorch", &[("Worker", 2)], torchrun);
    job["spec"]["elasticPolicy"] = json!({"minReplicas": 2, "nProcPerNode": 1});
    g.write("manifest.json", job.to_string());
    g.write(
        "native.yaml",
        format!("tasks: {{t: {{run: {torchrun}, replicas: 2, framework: pytorch}}}}"),
    );
    for file in ["native.yaml", "manifest.json"] {
        let job = submit_file(&g, file);
        succeeds(&g, &job);
        assert_eq!(g.lines(&format!("sums.{job}")), ["3"; 2]);
    }
}

#[test]
#[ignore = "needs PyTorch, in the python that $GANGER_TEST_PYTORCH names"]
fn torchrun_takes_standalone_from_an_elastic_job() {
    let g = with_python("GANGER_TEST_PYTORCH");
    let torchrun = "python -m torch.distributed.run --no-python printenv TORCHELASTIC_RUN_ID";
    let mut job =
        kubeflow("PyTorchJob", "pytorchReplicaSpecs", "pytorch", &[("Worker", 1)], torchrun);
    job["spec"]["elasticPolicy"] =
        json!({"standalone": true, "nProcPerNode": 1, "rdzvId": "given"});
    g.write("manifest.json", job.to_string());
    // Standing alone, it makes up an id of its own.
    let logs = succeeds(&g, &submit_file(&g, "manifest.json"));
    assert!(logs.lines().any(|line| line.len() == 36 && line.split('-').count() == 5), "{logs}");
}

#[test]
#[ignore = "needs PyTorch, in the python that $GANGER_TEST_PYTORCH names"]
fn the_training_example_survives_a_killed_rank_by_its_checkpoint() {
    let g = with_python("GANGER_TEST_PYTORCH");
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/training");
    for file in ["train.py", "train.yaml", "pytorchjob.yaml"] {
        g.write(file, fs::read(examples.join(file)).unwrap());
    }
    for file in ["train.yaml", "pytorchjob.yaml"] {
        let job = submit_file(&g, file);
        let mut follower = g.spawn(&format!("logs --follow {job}"));
        while follower.is_running() && !follower.output().contains("saved step 10") {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let pid = wait_for("rank 2", || {
            let output = follower.output();
            output
                .split("rank 2 of 3 starts at step 0 as process ")
                .nth(1)?
                .lines()
                .next()?
                .parse()
                .ok()
        });
        Process::find(pid).unwrap().kill();
        let logs = succeeds(&g, &job);
        follower.finish();
        assert_eq!(logs.matches("starts at step 0 ").count(), 3, "{logs}");
        assert!(logs.matches("starts at step").count() >= 6, "{logs}");
        assert!(logs.contains("saved step 60: weight 3.000"), "{logs}");
    }
}

#[test]
#[ignore = "needs TensorFlow, in the python that $GANGER_TEST_TENSORFLOW names"]
fn two_tensorflow_workers_all_reduce_in_a_tf_job_and_natively() {
    let g = with_python("GANGER_TEST_TENSORFLOW");
    g.write(
        "sum.py",
        r#"
import os, tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
own = strategy.run(lambda: tf.constant(strategy.cluster_resolver.task_id + 1.0))
total = strategy.reduce("SUM", own, axis=None)
with open("sums." + os.environ["GANGER_JOB"], "a") as sums:
    print(int(total), file=sums)
"#,
    );
    let mut job =
        kubeflow("TFJob", "tfReplicaSpecs", "tensorflow", &[("Worker", 2)], "python sum.py");
    job["spec"]["successPolicy"] = "AllWorkers".into();
    g.write("manifest.json", job.to_string());
    g.write("native.yaml", "framework: tensorflow\ntasks: {t: {run: python sum.py, replicas: 2}}");
    for file in ["manifest.json", "native.yaml"] {
        let job = submit_file(&g, file);
        succeeds(&g, &job);
        assert_eq!(g.lines(&format!("sums.{job}")), ["3"; 2]);
    }
}

const JAX_SUM: &str = r#"
import sys, jax
from jax.experimental import multihost_utils
if "--initialize" in sys.argv:
    jax.distributed.initialize()
print("the sum is", multihost_utils.process_allgather(jax.process_index() + 1).sum())
"#;

#[test]
#[ignore = "needs JAX, in the python that $GANGER_TEST_TRAINERS names"]
fn jax_ranks_form_one_group_whether_or_not_they_ask_to() {
    let g = with_python("GANGER_TEST_TRAINERS");
    g.write("sum.py", JAX_SUM);
    for run in ["python sum.py --initialize", "[python, sum.py]"] {
        g.write("job.yaml", format!("tasks: {{t: {{run: {run}, framework: jax, replicas: 3}}}}"));
        let logs = succeeds(&g, &submit_file(&g, "job.yaml"));
        assert_eq!(logs.matches("the sum is 6").count(), 3, "{logs}");
    }
}

/// Each rank has one label, so only a model of all their rows predicts the mean.
const XGBOOST_MEAN: &str = r#"
import contextlib, os, sys, numpy, xgboost
from xgboost import collective
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
group = collective.CommunicatorContext()
if sys.argv[1] == "alone":
    group = contextlib.nullcontext()
if sys.argv[1] == "by-hand":
    if rank == 0:
        tracker = xgboost.RabitTracker(n_workers=size, host_ip=host, port=port, sortby="task")
        tracker.start()
    group = collective.CommunicatorContext(
        dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=str(rank))
with group:
    rows = xgboost.DMatrix(numpy.zeros((50, 1)), label=numpy.full(50, rank * 10))
    mean = round(xgboost.train({}, rows, 20).predict(rows)[0])
    print(f"{rank} is rank {collective.get_rank()}, and the mean is {mean}", sys.own_module)
if sys.argv[1] == "by-hand" and rank == 0:
    tracker.wait_for()
"#;

#[test]
#[ignore = "needs XGBoost, in the python that $GANGER_TEST_TRAINERS names"]
fn xgboost_ranks_train_one_model_or_fail() {
    let g = with_python("GANGER_TEST_TRAINERS");
    g.write("mean.py", XGBOOST_MEAN);
    fs::create_dir(g.path("own")).unwrap();
    g.write("own/sitecustomize.py", "import sys; sys.own_module = 'with its own module'");
    let submit = |way: &str| {
        let task = json!({
            "run": format!("python mean.py {way}"), "framework": "xgboost", "replicas": 3,
            "env": {"PYTHONPATH": "own"},
        });
        g.write("job.json", json!({"tasks": {"t": task}}).to_string());
        submit_file(&g, "job.json")
    };
    for way in ["bare", "by-hand"] {
        let logs = succeeds(&g, &submit(way));
        for rank in 0..3 {
            let line = format!("{rank} is rank {rank}, and the mean is 10 with its own module");
            assert!(logs.contains(&line), "{way}: {logs}");
        }
    }
    g.run(&format!("wait {}", submit("alone"))).exits(1).mentions(&["of 3 would train alone"]);
}

pub const MPI_SUM: &str = r#"
#include <mpi.h>
#include <stdio.h>
int main(void) {
    int rank, total;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int own = rank + 1;
    MPI_Allreduce(&own, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("the sum is %d\n", total);
    return MPI_Finalize();
}
"#;

#[test]
#[ignore = "needs Open MPI"]
fn three_mpi_ranks_all_reduce_under_both_mpi_jobs_and_natively() {
    let g = Sandbox::with_server("--cpus 4");
    g.write("sum.c", MPI_SUM);
    g.spawn_script("mpicc -o sum sum.c").finish().exits(0);
    let launcher = pod("launcher", "Never", "mpirun --allow-run-as-root ./sum");
    let worker = json!({"spec": {"containers": [{"name": "worker", "image": "mpi"}]}});
    let roles = json!({"Launcher": {"replicas": 1, "template": launcher}, "Worker": {"replicas": 3, "template": worker}});
    // One at a time: an `mpirun` that ends removes a session folder that another may be entering.
    let sums = |job: String| {
        let logs = succeeds(&g, &job);
        assert_eq!(logs.matches("the sum is 6").count(), 3, "{logs}");
    };
    for version in ["kubeflow.org/v1", "kubeflow.org/v2beta1"] {
        sums(submit(&g, &manifest(version, "MPIJob", json!({"mpiReplicaSpecs": roles}))));
    }
    let as_root = "env: {OMPI_ALLOW_RUN_AS_ROOT: 1, OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: 1}";
    for run in ["./sum", "mpirun ./sum"] {
        sums(g.submit(&format!(
            "{as_root}\ntasks: {{t: {{run: {run}, framework: mpi, replicas: 3}}}}"
        )));
    }
}
