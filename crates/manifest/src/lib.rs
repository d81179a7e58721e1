//! Translates Volcano, Kubeflow and Kubernetes manifests into the one job model. It does no IO.

mod translation;

use serde_json::Value;
pub use translation::{Definition, Item, Remark, Severity, Translation};

/// Translates the manifests of one file, which may refer to each other and to `stored`.
pub fn translate(documents: &[Value], stored: &[Definition]) -> Translation {
    let _ = (documents, stored);
    Translation::default()
}
