//! The objects that run Ganger in a cluster, with no more rights than its engine uses.

use ganger_spec::kubernetes::is_dns_label;
use serde_json::{Value, json};

pub(crate) const NAME: &str = "ganger";
/// The label that holds the namespace of the installation that an object is part of.
pub(crate) const INSTALLED_IN: &str = "ganger.dev/installed-in";
const LEASES: &str = "coordination.k8s.io";
const PORT: u16 = 8443;
const STATE: &str = "/var/lib/ganger";
const LOGS: &str = "/var/log/ganger";
const TLS: &str = "/etc/ganger/tls";
const RBAC: &str = "rbac.authorization.k8s.io";
const USER: u32 = 65532;

/// The choices from which the objects of an installation are made.
#[derive(Debug, Clone)]
pub struct Install {
    pub image: String,
    /// The namespace of Ganger itself.
    pub namespace: String,
    /// The namespaces in which it may run jobs. The first is for jobs that name none.
    pub jobs_in: Vec<String>,
    /// The Secret with which the API is served to the cluster. Without one it is not served.
    pub tls_secret: Option<String>,
    /// The address of an etcd, with which there are three controllers.
    pub store: Option<String>,
    /// A claim that all controllers can mount.
    pub log_claim: Option<String>,
    /// More options of `serve`.
    pub extra: Vec<String>,
}

/// One rule of a role.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

impl Install {
    pub fn objects(&self) -> Result<Vec<Value>, String> {
        let mut namespaces = self.jobs_in.iter().chain([&self.namespace]);
        if let Some(bad) = namespaces.find(|name| !is_dns_label(name)) {
            return Err(format!("{bad:?} is not the name of a namespace"));
        }
        if self.jobs_in.contains(&self.namespace) {
            return Err(
                "jobs in Ganger's own namespace could take its rights; keep them apart".into()
            );
        }
        if self.store.is_some() && self.tls_secret.is_none() {
            return Err(
                "controllers forward to their leader over TLS, so --store needs --tls-secret"
                    .into(),
            );
        }
        let own = json!({"name": NAME, "namespace": self.namespace});
        let mut objects = vec![
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": own}),
        ];
        objects.extend(self.rights());
        objects.push(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": own,
            "spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": labels(), "ports": [{"name": "https", "port": PORT}]},
        }));
        objects.push(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": own, "spec": self.controllers()}));
        Ok(objects)
    }

    /// The engine reads the whole cluster, and changes things only where jobs run.
    fn rights(&self) -> Vec<Value> {
        let look = [
            rule("", &["nodes", "pods"], &["list", "watch"]),
            rule("", &["podtemplates"], &["list"]),
            rule(LEASES, &["leases"], &["list"]),
        ];
        let run = [
            rule("", &["pods"], &["create", "get", "patch", "delete"]),
            rule("", &["pods/status"], &["patch"]),
            rule("", &["pods/log"], &["get"]),
            rule("", &["pods/exec"], &["create", "get"]),
            rule("", &["pods/eviction"], &["create"]),
            rule("policy", &["poddisruptionbudgets"], &["list"]),
            rule("", &["events"], &["list", "create"]),
            rule("", &["podtemplates"], &["create", "get", "delete"]),
            rule("", &["podtemplates/finalizers"], &["update"]),
            rule("", &["configmaps", "secrets", "services"], &["create", "patch"]),
            rule("", &["persistentvolumeclaims"], &["create"]),
            rule("networking.k8s.io", &["networkpolicies"], &["create"]),
        ];
        let mut objects = self.grant("look", &look, None);
        objects.extend(self.grant("run", &run, Some(&self.jobs_in)));
        let lease = [rule(LEASES, &["leases"], &["create", "get", "patch"])];
        objects.extend(self.grant("lease", &lease, Some(std::slice::from_ref(&self.namespace))));
        objects
    }

    /// Marks one of the installation's objects, so that an uninstall finds it. The namespace is left
    /// out, because it may hold other things.
    pub fn mark(&self, object: &mut Value) {
        if object["kind"] != "Namespace" {
            object["metadata"]["labels"][INSTALLED_IN] = self.namespace.as_str().into();
        }
    }

    /// A role, bound in each of `namespaces` or else everywhere.
    pub fn grant(
        &self,
        purpose: &str,
        rules: &[Value],
        namespaces: Option<&[String]>,
    ) -> Vec<Value> {
        let name = format!("{}-{purpose}", self.namespace);
        let version = format!("{RBAC}/v1");
        let binding = |kind: &str, metadata: Value| {
            json!({
                "apiVersion": version, "kind": kind, "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": self.namespace}],
            })
        };
        let mut objects = vec![
            json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}),
        ];
        match namespaces {
            Some(namespaces) => {
                for namespace in namespaces {
                    objects.push(binding(
                        "RoleBinding",
                        json!({"name": name, "namespace": namespace}),
                    ));
                }
            }
            None => objects.push(binding("ClusterRoleBinding", json!({"name": name}))),
        }
        objects
    }

    fn controllers(&self) -> Value {
        let mut args: Vec<String> = ["serve", "--engine", "kubernetes"].map(String::from).into();
        let mut add = |option: &str, value: &str| args.push(format!("--{option}={value}"));
        add("installation", &format!("{}/{NAME}", self.namespace));
        if let Some(namespace) = self.jobs_in.first() {
            add("namespace", namespace);
        }
        let mut volumes = Vec::new();
        let mut mounts = vec![json!({"name": "state", "mountPath": STATE})];
        if let Some(secret) = &self.tls_secret {
            add("listen", &format!("0.0.0.0:{PORT}"));
            add("tls-cert", &format!("{TLS}/tls.crt"));
            add("tls-key", &format!("{TLS}/tls.key"));
            add("task-url", &format!("https://{NAME}.{}.svc:{PORT}", self.namespace));
            volumes.push(json!({"name": "tls", "secret": {"secretName": secret}}));
            mounts.push(json!({"name": "tls", "mountPath": TLS, "readOnly": true}));
        }
        if let Some(store) = &self.store {
            add("store", store);
            add("tls-ca", &format!("{TLS}/ca.crt"));
            add("advertise", &format!("https://$(POD).{NAME}.{}.svc:{PORT}", self.namespace));
        }
        if let Some(claim) = &self.log_claim {
            add("log-dir", LOGS);
            volumes.push(json!({"name": "logs", "persistentVolumeClaim": {"claimName": claim}}));
            mounts.push(json!({"name": "logs", "mountPath": LOGS}));
        }
        args.extend(self.extra.iter().cloned());
        // `server status` fails during an election, when followers must stay reachable.
        let mut probe = match self.tls_secret {
            Some(_) => json!({"httpGet": {"scheme": "HTTPS", "port": PORT, "path": "/healthz"}}),
            None => json!({"exec": {"command": [NAME, "server", "status"]}}),
        };
        probe["periodSeconds"] = 5.into();
        probe["timeoutSeconds"] = 5.into();
        let container = json!({
            "name": NAME, "image": self.image, "command": [NAME], "args": args, "volumeMounts": mounts,
            "env": [
                {"name": "GANGER_HOME", "value": format!("{STATE}/home")},
                {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            ],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "readinessProbe": probe,
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        });
        let security = json!({
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
            // Otherwise every start would open the private state folder to the group again.
            "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"},
        });
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
        json!({
            "replicas": if self.store.is_some() { 3 } else { 1 }, "podManagementPolicy": "Parallel",
            "serviceName": NAME, "selector": {"matchLabels": labels()},
            "volumeClaimTemplates": [{"metadata": {"name": "state"}, "spec": claim}],
            "template": {
                "metadata": {"labels": labels()},
                "spec": {
                    "serviceAccountName": NAME, "enableServiceLinks": false, "securityContext": security,
                    "containers": [container], "volumes": volumes,
                },
            },
        })
    }
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}
