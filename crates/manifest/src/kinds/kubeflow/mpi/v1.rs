//! `kubeflow.org/v1`: `kubectl exec` on a cluster, and two scripts that stand in for it elsewhere.

use ganger_spec::kubernetes::GPU;
use serde_json::{Value, json};

use super::{HOSTFILE, Hosts, at, config_volume, lacks};
use crate::{
    catalog::{ConfigKind, file},
    draft::Draft,
    identity::dns_label,
    kubeflow::{Outcome, Role, Roles, clean_pod_policy},
    pod::{Containers::Main, Pod},
};

const KUBEXEC: &str = "/etc/mpi/kubexec.sh";
const KUBEXEC_ON_CLUSTER: &str = r#"#!/bin/sh
pod=$1
shift
exec /opt/kube/kubectl exec "$pod"CONTAINER -- /bin/sh -c "$*"
"#;

pub fn wire(draft: &mut Draft, roles: &mut Roles) -> Option<Outcome> {
    clean_pod_policy(&draft.spec);
    let launcher = &roles.require("Launcher")?.pod;
    let has_gpu = !launcher.main_container()["resources"]["limits"][GPU].is_null();
    let hosts = Hosts::of(draft, roles, has_gpu);

    let field = draft.spec.get("mainContainer");
    let chosen = dns_label(&field);
    let option = chosen.map(|name| format!(" --container {name}")).unwrap_or_default();
    let mut files = hosts.files(" slots=", true);
    files.insert("kubexec.sh".into(), file(KUBEXEC_ON_CLUSTER.replace("CONTAINER", &option)));
    let config = format!("{}-config", draft.id.stem);
    let off_cluster = draft.generate(ConfigKind::ConfigMap, &config, files);
    off_cluster.insert("kubexec.sh".into(), file(include_str!("kubexec.sh")));
    off_cluster.insert("serve.sh".into(), file(include_str!("serve.sh")));
    let account = grant_exec(draft, roles);
    let pipes =
        json!({"name": "mpi-exec", "persistentVolumeClaim": {"claimName": draft.shared_folder()}});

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
                    pod.edit(Main, |it| {
                        (it["command"], it["args"]) = (json!(["sleep"]), json!(["365d"]))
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
    let (own, has_own) = (words(pod, "command").to_vec(), !lacks(pod, "command"));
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
fn grant_exec(draft: &mut Draft, roles: &Roles) -> String {
    let name = format!("{}-launcher", draft.id.stem);
    let own = roles.get("launcher").and_then(|role| role.pod.setting("serviceAccountName"));
    if own.is_none() {
        draft.objects.push(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        );
    }
    let account = own.unwrap_or(&name);
    let count = roles.get("worker").map_or(0, |role| role.pod.replicas);
    let workers: Vec<_> = (0..count).map(|it| format!("{}-worker-{it}", draft.id.stem)).collect();
    let mut rules =
        vec![json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]})];
    // An empty list of names would allow every pod.
    rules.extend((count > 0).then(|| {
        json!({
            "apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"],
            "resourceNames": workers,
        })
    }));
    let group = "rbac.authorization.k8s.io";
    let version = format!("{group}/v1");
    draft.objects.push(json!({
        "apiVersion": version, "kind": "Role", "metadata": {"name": name}, "rules": rules,
    }));
    draft.objects.push(json!({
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
