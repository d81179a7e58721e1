//! The kinds of object that a job may bring.

use serde_json::Value;

/// A kind of object, and where the API server keeps it.
pub struct Kind {
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// JSON pointers to the parts that a job relies on, in which another object of the same name
    /// may differ.
    pub content: &'static [&'static str],
}

const fn kind(version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { version, name, plural, content: &[] }
}

const KINDS: [Kind; 8] = [
    Kind { content: &["/spec/selector"], ..kind("v1", "Service", "services") },
    Kind { content: &["/data", "/binaryData"], ..kind("v1", "ConfigMap", "configmaps") },
    Kind { content: &["/data", "/type"], ..kind("v1", "Secret", "secrets") },
    kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    kind("v1", "ServiceAccount", "serviceaccounts"),
    kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
    kind("rbac.authorization.k8s.io/v1", "Role", "roles"),
    kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
];

impl Kind {
    pub fn of(object: &Value) -> Option<&'static Self> {
        KINDS
            .iter()
            .find(|kind| object["apiVersion"] == kind.version && object["kind"] == kind.name)
    }
}
