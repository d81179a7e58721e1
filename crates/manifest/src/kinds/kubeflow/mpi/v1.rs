//! `kubeflow.org/v1`: `kubectl exec` on a cluster, and two scripts that stand in for it elsewhere.

use ganger_spec::kubernetes::GPU;
use serde_json::{Value, json};

use super::{HOSTFILE, Hosts, at, config_volume, lacks};
use crate::{
    builder::JobBuilder,
    catalog::{ConfigKind, file},
    identity::dns_label,
    kinds::kubeflow::{Outcome, Role, Roles, clean_pod_policy},
    pod::{Containers::Main, Pod},
};

const KUBEXEC: &str = "/etc/mpi/kubexec.sh";
const KUBEXEC_ON_CLUSTER: &str = r#"#!/bin/sh
pod=$1
shift
exec /opt/kube/kubectl exec "$pod"CONTAINER -- /bin/sh -c "$*"
"#;

pub fn configure(builder: &mut JobBuilder, roles: &mut Roles) -> Option<Outcome> {
    clean_pod_policy(&builder.spec);
    let launcher = &roles.require("Launcher")?.pod;
    let has_gpu = !launcher.main_container()["resources"]["limits"][GPU].is_null();
    let hosts = Hosts::of(builder, roles, has_gpu);

    let field = builder.spec.get("mainContainer");
    let chosen = dns_label(&field);
    let option = chosen.map(|name| format!(" --container {name}")).unwrap_or_default();
    let mut files = hosts.files(" slots=", true);
    files.insert("kubexec.sh".into(), file(KUBEXEC_ON_CLUSTER.replace("CONTAINER", &option)));
    let config = format!("{}-config", builder.id.base_name);
    let off_cluster = builder.generate(ConfigKind::ConfigMap, &config, files);
    off_cluster.insert("kubexec.sh".into(), file(include_str!("kubexec.sh")));
    off_cluster.insert("serve.sh".into(), file(include_str!("serve.sh")));
    let account = grant_exec(builder, roles);
    let pipes = json!({"name": "mpi-exec", "persistentVolumeClaim": {"claimName": builder.shared_folder()}});

    for Role { name, pod, .. } in roles.iter_mut() {
        pod.task.hostnames.push(pod.name().into());
        if name == "launcher" {
            pod.add_env(Main, "OMPI_MCA_plm_rsh_agent", KUBEXEC);
            pod.add_env(Main, "OMPI_MCA_orte_default_hostfile", HOSTFILE);
            pod.add_default_env(Main, "I_MPI_HYDRA_BOOTSTRAP", "rsh");
            pod.add_default_env(Main, "I_MPI_HYDRA_BOOTSTRAP_EXEC", KUBEXEC);
            let volume = config_volume(&config, &["kubexec.sh", "hostfile", "discover_hosts.sh"]);
            pod.mount(Main, volume, at("/etc/mpi"));
            pod.on_cluster(|pod| deliver_kubectl(pod, &account));
        } else {
            pod.on_cluster(|pod| {
                pod.mount(Main, config_volume(&config, &["kubexec.sh"]), at("/etc/mpi"));
                if lacks(pod, "command") {
                    pod.edit(Main, |container| {
                        container["command"] = json!(["sleep"]);
                        container["args"] = json!(["365d"]);
                    });
                }
            });
            field.require(
                chosen.is_none_or(|name| pod.choose_main(name)),
                "the workers have no such container",
            );
            pod.mount(Main, config_volume(&config, &["kubexec.sh", "serve.sh"]), at("/etc/mpi"));
            serve(pod);
        }
        pod.mount(Main, pipes.clone(), at("/run/mpi-exec"));
    }
    Some(Outcome::all_of("launcher"))
}

/// Has a worker take commands from the launcher, beside its own command if it has one.
fn serve(pod: &mut Pod) {
    let script = ["/bin/sh", "/etc/mpi/serve.sh", pod.name()].map(Value::from);
    let own = words(pod, "command").to_vec();
    let has_own = !lacks(pod, "command");
    // What is not a list of text stays in its place, where it is reported.
    if has_own && (own.is_empty() || !own.iter().all(Value::is_string)) {
        return;
    }
    pod.edit(Main, |container| {
        container["command"] = [&script[..], &own].concat().into();
        if !has_own {
            container["args"] = Value::Null;
        }
    });
}

/// Lets the launcher run commands in the workers' pods. Returns the account that it runs as.
fn grant_exec(builder: &mut JobBuilder, roles: &Roles) -> String {
    let name = format!("{}-launcher", builder.id.base_name);
    let own = roles.get("launcher").and_then(|role| role.pod.setting("serviceAccountName"));
    if own.is_none() {
        builder.objects.push(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        );
    }
    let account = own.unwrap_or(&name);
    let count = roles.get("worker").map_or(0, |role| role.pod.replicas);
    let workers: Vec<_> =
        (0..count).map(|index| format!("{}-worker-{index}", builder.id.base_name)).collect();
    let mut rules =
        vec![json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]})];
    // An empty list of names would allow every pod.
    if count > 0 {
        rules.push(json!({
            "apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"],
            "resourceNames": workers,
        }));
    }
    let group = "rbac.authorization.k8s.io";
    let version = format!("{group}/v1");
    builder.objects.push(json!({
        "apiVersion": version, "kind": "Role", "metadata": {"name": name}, "rules": rules,
    }));
    builder.objects.push(json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": {"name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account}],
        "roleRef": {"apiGroup": group, "kind": "Role", "name": name},
    }));
    account.to_owned()
}

fn deliver_kubectl(pod: &mut Pod, account: &str) {
    pod.set("serviceAccountName", account);
    pod.mount(Main, json!({"name": "mpi-job-kubectl", "emptyDir": {}}), at("/opt/kube"));
    pod.add_init_container(json!({
        "name": "kubectl-delivery",
        "image": "kubeflow/kubectl-delivery:latest",
        "imagePullPolicy": "IfNotPresent",
        "env": [
            {"name": "TARGET_DIR", "value": "/opt/kube"},
            {"name": "NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        ],
        "volumeMounts": [
            {"name": "mpi-job-kubectl", "mountPath": "/opt/kube"},
            {"name": "mpi-job-config", "mountPath": "/etc/mpi"},
        ],
    }));
}

fn words<'p>(pod: &'p Pod, key: &str) -> &'p [Value] {
    pod.main_container()[key].as_array().map_or(&[], Vec::as_slice)
}
