//! Both versions of MPIJob.

use crate::{
    kubeflow::{WORKERS, training},
    support::*,
};

pub fn v1(settings: &str) -> String {
    training("MPIJob", settings, &[("Launcher", ""), WORKERS])
}

fn v2(settings: &str) -> String {
    v1(settings).replace("kubeflow.org/v1", "kubeflow.org/v2beta1")
}

const NO_GPUS: &str = "NVIDIA_DRIVER_CAPABILITIES= NVIDIA_VISIBLE_DEVICES=";

#[test]
fn the_first_version_reaches_workers_through_a_script() {
    let text = v1("slotsPerWorker: 4, cleanPodPolicy: Running");
    assert_eq!(diagnostics(&text), [""; 0]);
    let job = job(&text);
    let launcher = replica(&job, "launcher", 0);
    let worker = replica(&job, "worker", 1);
    assert_eq!(
        launcher.env().join(" "),
        format!(
            "I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC=/etc/mpi/kubexec.sh {NO_GPUS} \
             OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile \
             OMPI_MCA_plm_rsh_agent=/etc/mpi/kubexec.sh"
        )
    );
    assert_eq!(launcher.file("/etc/mpi/hostfile"), "j-worker-0 slots=4\nj-worker-1 slots=4\n");
    assert_eq!(launcher.on_host().file("/etc/mpi/hostfile"), "127.0.0.1 slots=8\n");
    let script = "#!/bin/sh\necho j-worker-0:4\necho j-worker-1:4\n";
    assert_eq!(launcher.files()["/etc/mpi/discover_hosts.sh"], (0o555, script.into()));
    assert_eq!(worker.words(), ["/bin/sh", "/etc/mpi/serve.sh", "j-worker-1"]);
    assert_eq!(policies(&job.tasks["worker"]), ["AttemptFailed FailJob", "Evicted FailJob"]);
    assert_eq!(field(&job, "/succeed_when"), yaml("[{tasks: [launcher]}]"));
    assert_eq!(field(&job, "/tasks/worker/hosts_for"), "launcher");
}

#[test]
fn on_a_cluster_the_first_version_uses_kubectl() {
    let job = job(&v1("mainContainer: box"));
    let kinds = [
        "ConfigMap j-config",
        "ServiceAccount j-launcher",
        "Role j-launcher",
        "RoleBinding j-launcher",
    ];
    assert_eq!(objects(&job), kinds);
    let script = field(&job, "/kubernetes/objects/0/data/kubexec.sh");
    assert!(script.as_str().unwrap().contains(r#"kubectl exec "$pod" --container box --"#));
    let [launcher, worker] = ["launcher", "worker"].map(|task| replica(&job, task, 0).on_cluster());
    assert_eq!(launcher["pod"]["spec"]["serviceAccountName"], "j-launcher");
    assert_eq!(launcher["pod"]["spec"]["initContainers"][0]["name"], "kubectl-delivery");
    assert_eq!(worker["pod"]["spec"]["containers"][0]["command"], yaml("[sleep]"));
    assert!(!format!("{launcher}{worker}").contains("mpi-exec"));
    assert_eq!(job.tasks["launcher"].init, []);
}

#[test]
fn the_second_version_uses_ssh() {
    let job = job(&v2("slotsPerWorker: 2"));
    let launcher = replica(&job, "launcher", 0);
    let worker = replica(&job, "worker", 1);
    assert_eq!(
        launcher.env().join(" "),
        format!(
            "K_MPI_JOB_ROLE=launcher {NO_GPUS} OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile \
             OMPI_MCA_orte_keep_fqdn_hostnames=true OMPI_MCA_orte_set_default_slots=2 \
             OMPI_MCA_plm_rsh_args=-o ConnectionAttempts=10"
        )
    );
    let hostfile = "j-worker-0.j.default.svc slots=2\nj-worker-1.j.default.svc slots=2\n";
    assert_eq!(launcher.file("/etc/mpi/hostfile"), hostfile);
    assert_eq!(worker.env(), ["K_MPI_JOB_ROLE=worker"]);
    assert_eq!(worker.words(), ["/usr/sbin/sshd", "-De"]);
    assert_eq!(worker.files()["/root/.ssh/authorized_keys"], (0o600, "PUBLIC".into()));
    assert_eq!(objects(&job), ["ConfigMap j-config", "Secret j-ssh", "Service j"]);
    assert_eq!((job.tasks["launcher"].retries, gangs(&job).join(" ").as_str()), (6, "job:1 job:2"));
    assert_eq!(policies(&job.tasks["launcher"]), ["ReplicaFailed FailJob"]);
    assert_eq!(policies(&job.tasks["worker"]), ["Evicted FailJob"]);
}

#[test]
fn the_second_versions_options_change_its_variables_hosts_and_order() {
    let job = job(&v2(
        "mpiImplementation: Intel, runLauncherAsWorker: true, sshAuthMountPath: /home/u/.ssh,
         launcherCreationPolicy: WaitForWorkersReady, runPolicy: {backoffLimit: 1}",
    ));
    let launcher = replica(&job, "launcher", 0);
    assert_eq!(
        launcher.env().join(" "),
        "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=-o ConnectionAttempts=10 \
         I_MPI_HYDRA_HOST_FILE=/etc/mpi/hostfile I_MPI_PERHOST=1 K_MPI_JOB_ROLE=launcher"
    );
    let hosts =
        ["launcher", "worker-0", "worker-1"].map(|pod| format!("j-{pod}.j.default.svc:1\n"));
    assert_eq!(launcher.file("/etc/mpi/hostfile"), hosts.concat());
    assert_eq!(launcher.on_host().file("/etc/mpi/hostfile"), "127.0.0.1:3\n");
    assert_eq!(launcher.files()["/home/u/.ssh/id_rsa"], (0o644, "PRIVATE".into()));
    assert_eq!(field(&job, "/tasks/launcher/after"), yaml("{worker: ready}"));
    assert_eq!((job.tasks["launcher"].retries, gangs(&job).join(" ").as_str()), (1, "- job:2"));
}

#[test]
fn there_is_exactly_one_launcher() {
    assert_refused(
        &training("MPIJob", "", &[WORKERS]),
        "spec.mpiReplicaSpecs.Launcher",
        "required",
    );
    let two = training("MPIJob", "", &[("Launcher", "replicas: 2")]);
    assert_refused(&two, "spec.mpiReplicaSpecs.Launcher.replicas", "must be 1");
    let text = v2("").replace("replicas: 2", "replicas: 2, restartPolicy: ExitCode");
    assert_refused(&text, "spec.mpiReplicaSpecs.Worker.restartPolicy", "Never, OnFailure");
}
