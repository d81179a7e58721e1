//! Volcano's plugins for particular frameworks.

use ganger_spec::Reference;
use serde_json::json;

use super::{flags::Flags, plugins::job_selector};
use crate::{
    builder::JobBuilder,
    pod::{Containers, Pod},
    read::Field,
};

/// The position of the task of that name, if it has replicas.
fn find(pods: &[Pod], name: &str) -> Option<usize> {
    pods.iter().position(|pod| pod.task_name.as_str() == name && pod.replicas > 0)
}

/// Like [`find`], with an error if the job has no such task at all.
fn require(pods: &[Pod], flags: &Flags, role: &'static str) -> Option<usize> {
    let name = flags.task(role);
    let exists = pods.iter().any(|pod| pod.task_name.as_str() == name);
    flags.field.require(exists, &format!("needs a task {name:?}, or --{role}"));
    find(pods, name)
}

pub fn tensorflow(field: &Field, builder: &mut JobBuilder, pods: &mut [Pod]) {
    const ROLES: [&str; 4] = ["ps", "worker", "chief", "evaluator"];
    let flags = Flags::read(field, &[&ROLES[..], &["port"]].concat());
    let port = flags.port("port", 2222);
    if matches!(pods, [only] if only.replicas == 1) {
        return;
    }
    let role = |role| {
        let pod = &pods[find(pods, flags.task(role))?];
        let address = |index| builder.address(&pod.task_name, index, "tfjob-port", port);
        Some(format!(r#""{role}":{}"#, json!((0..pod.replicas).map(address).collect::<Vec<_>>())))
    };
    let cluster = ROLES.into_iter().filter_map(role).collect::<Vec<_>>().join(",");
    for pod in pods {
        if field.charge(0).is_none() {
            break;
        }
        let name = pod.task_name.as_str();
        let role = ROLES.into_iter().find(|role| flags.task(role) == name).unwrap_or(name);
        let task = format!(r#"{{"type":"{role}","index":{}}}"#, Reference::INDEX);
        let config = format!(r#"{{"cluster":{{{cluster}}},"task":{task}}}"#);
        pod.add_env(Containers::Ordinary, "TF_CONFIG", config);
    }
}

pub fn pytorch(field: &Field, builder: &mut JobBuilder, pods: &mut [Pod]) {
    const PORT: &str = "pytorchjob-port";
    let waiting = ["wait-master-enabled", "wait-master-timeout", "wait-master-image"];
    let flags = Flags::read(field, &[&["master", "worker", "port"][..], &waiting].concat());
    if flags.is_true(waiting[0]) {
        field.warn("workers do not wait for the master's port: PyTorch tries it until it answers");
    }
    let Some(master) = find(pods, flags.task("master")) else {
        return field.warn(format!("has no effect without a task {:?}", flags.task("master")));
    };
    let worker = find(pods, flags.task("worker")).filter(|worker| *worker != master);
    let size = pods[master].replicas + worker.map_or(0, |at| pods[at].replicas);
    let number = flags.port("port", 23456);
    let host = Reference::host(&pods[master].task_name, 0);
    let port = builder.port(&pods[master].task_name, 0, PORT, number);
    for (position, pod) in pods.iter_mut().enumerate() {
        pod.add_port(Containers::Ordinary, PORT, number);
        pod.add_env(Containers::Ordinary, "MASTER_ADDR", &host);
        pod.add_env(Containers::Ordinary, "MASTER_PORT", &port);
        pod.add_env(Containers::Ordinary, "WORLD_SIZE", size);
        if position == master {
            pod.add_env(Containers::Ordinary, "RANK", 0);
        } else if Some(position) == worker {
            pod.add_env(Containers::Ordinary, "RANK", Reference::Index { plus: 1 });
        }
    }
}

pub fn mpi(field: &Field, pods: &mut [Pod], hosts: &[Vec<String>]) {
    let flags = Flags::read(field, &["master", "worker", "port"]);
    let Some(master) = require(pods, &flags, "master") else { return };
    let workers = find(pods, flags.task("worker")).map(|at| hosts[at].join(","));
    pods[master].add_env(Containers::All, "MPI_HOST", workers.unwrap_or_default());
    let port = flags.port("port", 22);
    for pod in pods {
        pod.add_port(Containers::Ordinary, "mpijob-port", port);
    }
}

pub fn ray(field: &Field, builder: &mut JobBuilder, pods: &mut [Pod]) {
    let known = [
        "head",
        "worker",
        "headContainer",
        "workerContainer",
        "port",
        "dashboardPort",
        "clientPort",
    ];
    let flags = Flags::read(field, &known);
    let Some(head) = require(pods, &flags, "head") else { return };
    let ports = [
        ("gcs", flags.port("port", 6379)),
        ("dashboard", flags.port("dashboardPort", 8265)),
        ("client-server", flags.port("clientPort", 10001)),
    ];
    let task = pods[head].task_name.clone();
    let [gcs, dashboard, client] = ports.map(|(name, number)| builder.port(&task, 0, name, number));
    let options = format!(
        "--head --block --dashboard-host=0.0.0.0 --port={gcs} --dashboard-port={dashboard} \
         --ray-client-server-port={client}"
    );
    if start_ray(&flags, "head", &mut pods[head], &options) {
        for (name, number) in ports {
            pods[head].add_port(Containers::Main, name, number);
        }
    }
    if let Some(worker) = find(pods, flags.task("worker")) {
        let options = format!("--block --address={}:{gcs}", Reference::host(&task, 0));
        start_ray(&flags, "worker", &mut pods[worker], &options);
    }

    let name = format!("{}-head-svc", builder.id.base_name);
    let mut selector = job_selector(builder);
    selector["volcano.sh/task-spec"] = task.as_str().into();
    let ports = ports.map(|(name, port)| json!({"name": name, "port": port, "targetPort": port}));
    builder.objects.push(json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"selector": selector, "ports": ports},
    }));
}

/// Replaces the command of the role's container, if the pod has it.
fn start_ray(flags: &Flags, role: &str, pod: &mut Pod, options: &str) -> bool {
    let container = flags.text(&format!("{role}Container")).unwrap_or(role);
    let is_there = pod.choose_main(container);
    if !is_there {
        flags.field.warn(format!("starts no {role}: its task has no container {container:?}"));
        return false;
    }
    if !pod.main_container()["command"].is_null() {
        flags.field.warn(format!("replaces the command of the container {container:?}"));
    }
    pod.edit(Containers::Main, |container| {
        container["command"] = json!(["sh", "-c", format!("ray start {options}")])
    });
    true
}

pub fn hccl_rank(field: &Field, pods: &mut [Pod]) {
    let flags = Flags::read(field, &["master", "worker"]);
    let mut plus = 0;
    for role in ["master", "worker"] {
        let Some(position) = find(pods, flags.task(role)) else { continue };
        let pod = &mut pods[position];
        let variables = pod.main_container()["env"].as_array().into_iter().flatten();
        let rank = variables
            .filter(|entry| entry["name"] == "RANK")
            .find_map(|entry| entry["value"].as_str());
        let rank = rank.map_or(Reference::Index { plus }.to_string(), str::to_owned);
        pod.annotate("hccl/rankIndex", rank);
        plus += pod.replicas;
    }
}
