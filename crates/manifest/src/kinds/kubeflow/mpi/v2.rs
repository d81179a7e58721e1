//! `kubeflow.org/v2beta1`: ssh, and a launcher that is a batch Job.

use ganger_spec::{Action, Condition, Policy, Reference, Trigger};
use serde_json::{Value, json};

use super::{HOSTFILE, Hosts, at, config_volume, lacks};
use crate::{
    builder::{JobBuilder, headless_service},
    catalog::{ConfigKind, file},
    kinds::{
        batch::DEFAULT_BACKOFF_LIMIT,
        kubeflow::{Outcome, Restart, Role, Roles, roles::label},
    },
    pod::{Containers::Main, RESTART_DELAY},
};

pub fn configure(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    let spec = builder.spec.clone();
    let job = builder.id.base_name.clone();
    roles.require("Launcher")?;
    let is_worker_too = spec.get("runLauncherAsWorker").is_true();
    let policies = ["AtStartup", "WaitForWorkersReady"];
    let waits = spec.get("launcherCreationPolicy").one_of(&policies) == Some(policies[1]);
    let workers = roles.get("worker").map(|role| role.pod.task_name.clone());
    let retries = builder.job.max_restarts.take().unwrap_or(DEFAULT_BACKOFF_LIMIT);
    for role in roles.iter_mut() {
        lifecycle(role, retries);
    }

    let hosts = Hosts::of(builder, roles, is_worker_too);
    let implementation =
        spec.get("mpiImplementation").one_of(&["OpenMPI", "Intel", "MPICH"]).unwrap_or("OpenMPI");
    let config = format!("{job}-config");
    let separator = if implementation == "OpenMPI" { " slots=" } else { ":" };
    builder.generate(ConfigKind::ConfigMap, &config, hosts.files(separator, false));
    let (ssh_volume, ssh_mount) = ssh_keys(builder);
    let selector = json!({label("job-name"): job, label("operator-name"): "mpi-operator"});
    builder.objects.push(headless_service(&job, selector, is_worker_too));

    for Role { name, pod, .. } in roles.iter_mut() {
        let host = pod.name().to_owned();
        pod.set("hostname", &host);
        pod.set("subdomain", &job);
        pod.publish(&format!("{host}.{job}"), builder.id.namespace(), true);
        pod.label(&label("job-role"), &name);
        pod.add_env(Main, "K_MPI_JOB_ROLE", &name);
        pod.mount(Main, ssh_volume.clone(), ssh_mount.clone());
        if name == "worker" {
            pod.label(&label("replica-index"), Reference::Index { plus: is_worker_too.into() });
            if lacks(pod, "command") && lacks(pod, "args") {
                pod.edit(Main, |container| container["command"] = json!(["/usr/sbin/sshd", "-De"]));
            }
            continue;
        }
        for (variable, value) in launcher_variables(implementation, &hosts.slots.to_string()) {
            pod.add_env(Main, variable, value);
        }
        pod.mount(Main, config_volume(&config, &["hostfile", "discover_hosts.sh"]), at("/etc/mpi"));
        if waits && let Some(workers) = &workers {
            pod.task.after.insert(workers.clone(), Condition::Ready);
        }
    }
    Some(Outcome::all_of("launcher"))
}

/// The launcher is a batch Job, and it alone decides: a worker's failure is only counted.
fn lifecycle(role: &mut Role, retries: u32) {
    let task = &mut role.pod.task;
    if role.name == "launcher" {
        task.retries = retries;
        task.backoff = Some(RESTART_DELAY);
        task.policies = vec![Policy::new(Trigger::ReplicaFailed, Action::FailJob)];
    } else if role.restart == Restart::Never {
        task.policies.clear();
    } else {
        for policy in &mut task.policies {
            policy.uncounted = true;
        }
    }
}

fn launcher_variables<'v>(implementation: &str, slots: &'v str) -> Vec<(&'static str, &'v str)> {
    const SSH_OPTIONS: &str = "-o ConnectionAttempts=10";
    match implementation {
        "Intel" => vec![
            ("I_MPI_HYDRA_HOST_FILE", HOSTFILE),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", SSH_OPTIONS),
            ("I_MPI_PERHOST", slots),
        ],
        "MPICH" => vec![("HYDRA_HOST_FILE", HOSTFILE), ("HYDRA_LAUNCH_EXTRA_ARGS", SSH_OPTIONS)],
        _ => vec![
            ("OMPI_MCA_orte_keep_fqdn_hostnames", "true"),
            ("OMPI_MCA_orte_default_hostfile", HOSTFILE),
            ("OMPI_MCA_plm_rsh_args", SSH_OPTIONS),
            ("OMPI_MCA_orte_set_default_slots", slots),
        ],
    }
}

/// The volume with the job's key pair, and its mount.
fn ssh_keys(builder: &mut JobBuilder) -> (Value, Value) {
    let name = format!("{}-ssh", builder.id.base_name);
    let halves = [("ssh-privatekey", true), ("ssh-publickey", false)];
    let files =
        halves.map(|(key, private)| (key.into(), file(Reference::SshKey { private }.to_string())));
    builder.generate(ConfigKind::Secret, &name, files.into());
    let path = builder.spec.get("sshAuthMountPath").text().unwrap_or("/root/.ssh");
    let secret = json!({
        "secretName": name,
        "defaultMode": if path == "/root/.ssh" { 0o600 } else { 0o644 },
        "items": [
            {"key": "ssh-privatekey", "path": "id_rsa"},
            {"key": "ssh-publickey", "path": "id_rsa.pub"},
            {"key": "ssh-publickey", "path": "authorized_keys"},
        ],
    });
    (json!({"name": "ssh-auth", "secret": secret}), at(&Reference::escape(path)))
}
