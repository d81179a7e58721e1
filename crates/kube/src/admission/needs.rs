//! What a job would be given on the cluster, so that the server can decide whether its submitter
//! may have it.
//!
//! Values are checked against lists of what is harmless, because references can make any other
//! text.

use ganger_engine::Needs;
use ganger_spec::TaskSpec;
use serde_json::Value;

use crate::json::{containers, items, text};

const PLAIN_VOLUMES: [&str; 9] = [
    "name",
    "configMap",
    "secret",
    "emptyDir",
    "projected",
    "downwardAPI",
    "image",
    "persistentVolumeClaim",
    "hostPath",
];
const PLAIN_SECRETS: [&str; 5] = [
    "Opaque",
    "kubernetes.io/ssh-auth",
    "kubernetes.io/basic-auth",
    "kubernetes.io/tls",
    "kubernetes.io/dockerconfigjson",
];

fn is_set(value: &Value) -> bool {
    !(value.is_null()
        || *value == false
        || *value == 0
        || value.as_array().is_some_and(Vec::is_empty))
}

fn is_unset_or(value: &Value, harmless: &[&str]) -> bool {
    value.is_null() || harmless.iter().any(|allowed| value == allowed)
}

fn add_privilege_if(needs: &mut Needs, is_needed: bool, privilege: &str) {
    if is_needed {
        needs.privileges.insert(privilege.to_owned());
    }
}

pub fn add_native(needs: &mut Needs, task: &TaskSpec) {
    for process in task.init_steps().into_iter().chain(task.main_processes()) {
        add_privilege_if(needs, process.container.privileged, "a privileged container");
        add_privilege_if(needs, !process.container.capabilities.is_empty(), "added capabilities");
        needs.host_paths |= process.mounts.iter().any(|mount| mount.host.is_some());
    }
}

pub fn add_pod(needs: &mut Needs, pod: &Value) {
    let spec = &pod["spec"];
    let accounts = ["serviceAccountName", "serviceAccount"].map(|field| spec[field].as_str());
    let named =
        accounts.into_iter().flatten().filter(|account| !matches!(*account, "" | "default"));
    needs.service_accounts.extend(named.map(str::to_owned));
    for field in ["hostNetwork", "hostPID", "hostIPC"] {
        add_privilege_if(needs, is_set(&spec[field]), field);
    }
    let class = text(&spec["priorityClassName"]);
    add_privilege_if(
        needs,
        class.starts_with("system-") || class.contains('$'),
        "a system priority class",
    );
    let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    let mut keys = annotations.map(|(key, _)| key);
    add_privilege_if(
        needs,
        keys.any(|key| key.contains("security.beta.kubernetes.io")),
        "a security profile",
    );
    add_security_context(needs, &spec["securityContext"]);
    for container in containers(spec) {
        add_security_context(needs, &container["securityContext"]);
        let has_host_port = items(&container["ports"]).iter().any(|port| is_set(&port["hostPort"]));
        add_privilege_if(needs, has_host_port, "hostPort");
    }
    let volumes = items(&spec["volumes"]).iter().filter_map(Value::as_object);
    for source in volumes.flat_map(|volume| volume.keys()) {
        needs.host_paths |= source == "hostPath";
        add_privilege_if(
            needs,
            !PLAIN_VOLUMES.contains(&source.as_str()),
            &format!("a {source} volume"),
        );
    }
}

fn add_security_context(needs: &mut Needs, context: &Value) {
    add_privilege_if(needs, is_set(&context["privileged"]), "a privileged container");
    add_privilege_if(needs, is_set(&context["capabilities"]["add"]), "added capabilities");
    for field in ["sysctls", "seLinuxOptions", "windowsOptions"] {
        add_privilege_if(needs, is_set(&context[field]), field);
    }
    add_privilege_if(needs, !is_unset_or(&context["procMount"], &["Default"]), "procMount");
    for profile in ["seccompProfile", "appArmorProfile"] {
        let is_default = is_unset_or(&context[profile]["type"], &["RuntimeDefault"]);
        add_privilege_if(needs, !is_default, "a security profile");
    }
}

pub fn add_object(needs: &mut Needs, object: &Value) {
    let spec = &object["spec"];
    match text(&object["kind"]) {
        "Role" | "RoleBinding" => {
            needs.privileges.insert("rights in the namespace".to_owned());
        }
        "Secret" => add_privilege_if(
            needs,
            !is_unset_or(&object["type"], &PLAIN_SECRETS),
            "a special Secret",
        ),
        "Service" => {
            let is_inside =
                is_unset_or(&spec["type"], &["ClusterIP"]) && !is_set(&spec["externalIPs"]);
            add_privilege_if(needs, !is_inside, "a Service that reaches outside the cluster");
        }
        "PersistentVolumeClaim" => {
            add_privilege_if(needs, is_set(&spec["volumeName"]), "a particular volume")
        }
        _ => {}
    }
}
