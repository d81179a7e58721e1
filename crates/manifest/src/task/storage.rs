//! The folders that stand for a cluster's storage on one machine. Whatever is the same storage
//! there is the same folder here, for all jobs.

use ganger_spec::{Lifetime, Mount, Name, limits};
use serde_json::Value;

use crate::{read::Field, text::plain};

/// These say how storage is reached, and not which it is.
const WAYS_IN: [&str; 5] =
    ["fsType", "nodePublishSecretRef", "readOnly", "secretName", "secretRef"];

/// A claim belongs to its namespace. Neither name can hold a `_`.
pub(super) fn claim(name: &str, namespace: &str) -> Mount {
    match namespace {
        "default" => kept(&plain(name)),
        _ => kept(&format!("{namespace}_{}", plain(name))),
    }
}

/// For a volume whose type only a cluster can provide, such as `nfs` or `csi`.
pub(super) fn remote(kind: &str, source: &Field) -> Option<Mount> {
    source.skip();
    let mut fields = source.opaque_map()?.as_object()?.clone();
    let read_only = source.get("readOnly").is_true();
    if kind == "nfs" {
        // One export may lie within another.
        let (server, path) =
            (source.get("server").required_text(), source.get("path").required_text());
        let steps = path?.split('/').filter(|step| !matches!(*step, "" | "." | ".."));
        let sub_path = Some(Vec::from_iter(steps).join("/")).filter(|path| !path.is_empty());
        return Some(Mount { sub_path, read_only, ..kept(&format!("_nfs_{}", plain(server?))) });
    }
    fields.retain(|key, _| !WAYS_IN.contains(&key.as_str()));
    let mut identity = Value::Object(fields);
    identity.sort_all_objects();
    let digest = crc32fast::hash(identity.to_string().as_bytes());
    Some(Mount { read_only, ..kept(&format!("_{kind}_{digest:08x}")) })
}

fn kept(name: &str) -> Mount {
    let mut folder = Name::resembling(name);
    if name.len() > limits::NAME_BYTES {
        // Names that differ only after the cut must stay apart.
        folder = Name::resembling(&format!("{:08x}_{name}", crc32fast::hash(name.as_bytes())));
    }
    Mount { folder: Some(folder), lasts: Lifetime::Forever, ..Mount::default() }
}
