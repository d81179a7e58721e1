//! What a job would be given on the cluster, for those who decide whether its submitter may.
//!
//! Values are held against lists of what is harmless, as references can make any other text.

use std::collections::BTreeSet;

use ganger_spec::TaskSpec;
use serde_json::Value;

use crate::json::{containers, items, text};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Needs {
    /// `None` where there are no namespaces.
    pub namespace: Option<String>,
    /// But for `default`.
    pub service_accounts: BTreeSet<String>,
    /// In words, each thing that reaches beyond an ordinary pod.
    pub privileges: BTreeSet<String>,
    pub host_paths: bool,
}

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
    value.is_null() || harmless.iter().any(|it| value == it)
}

impl Needs {
    fn note(&mut self, holds: bool, what: &str) {
        self.privileges.extend(holds.then(|| what.to_owned()));
    }

    pub(crate) fn add_native(&mut self, task: &TaskSpec) {
        for process in task.init_steps().into_iter().chain(task.main_processes()) {
            self.note(process.container.privileged, "a privileged container");
            self.note(!process.container.capabilities.is_empty(), "added capabilities");
            self.host_paths |= process.mounts.iter().any(|mount| mount.host.is_some());
        }
    }

    pub(crate) fn add_pod(&mut self, pod: &Value) {
        let spec = &pod["spec"];
        let accounts = ["serviceAccountName", "serviceAccount"].map(|field| spec[field].as_str());
        let named = accounts.into_iter().flatten().filter(|it| !matches!(*it, "" | "default"));
        self.service_accounts.extend(named.map(str::to_owned));
        for field in ["hostNetwork", "hostPID", "hostIPC"] {
            self.note(is_set(&spec[field]), field);
        }
        let class = text(&spec["priorityClassName"]);
        self.note(class.starts_with("system-") || class.contains('$'), "a system priority class");
        let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
        let mut keys = annotations.map(|(key, _)| key);
        self.note(
            keys.any(|key| key.contains("security.beta.kubernetes.io")),
            "a security profile",
        );
        self.add_context(&spec["securityContext"]);
        for container in containers(spec) {
            self.add_context(&container["securityContext"]);
            self.note(
                items(&container["ports"]).iter().any(|it| is_set(&it["hostPort"])),
                "hostPort",
            );
        }
        for source in
            items(&spec["volumes"]).iter().filter_map(Value::as_object).flat_map(|it| it.keys())
        {
            self.host_paths |= source == "hostPath";
            self.note(!PLAIN_VOLUMES.contains(&source.as_str()), &format!("a {source} volume"));
        }
    }

    fn add_context(&mut self, context: &Value) {
        self.note(is_set(&context["privileged"]), "a privileged container");
        self.note(is_set(&context["capabilities"]["add"]), "added capabilities");
        for field in ["sysctls", "seLinuxOptions", "windowsOptions"] {
            self.note(is_set(&context[field]), field);
        }
        self.note(!is_unset_or(&context["procMount"], &["Default"]), "procMount");
        for profile in ["seccompProfile", "appArmorProfile"] {
            self.note(
                !is_unset_or(&context[profile]["type"], &["RuntimeDefault"]),
                "a security profile",
            );
        }
    }

    pub(crate) fn add_object(&mut self, object: &Value) {
        let spec = &object["spec"];
        match text(&object["kind"]) {
            "Role" | "RoleBinding" => self.note(true, "rights in the namespace"),
            "Secret" => {
                self.note(!is_unset_or(&object["type"], &PLAIN_SECRETS), "a special Secret")
            }
            "Service" => {
                let is_inside =
                    is_unset_or(&spec["type"], &["ClusterIP"]) && !is_set(&spec["externalIPs"]);
                self.note(!is_inside, "a Service that reaches outside the cluster");
            }
            "PersistentVolumeClaim" => {
                self.note(is_set(&spec["volumeName"]), "a particular volume")
            }
            _ => {}
        }
    }
}
