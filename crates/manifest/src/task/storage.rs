//! The folders that stand for a cluster's storage on one machine. Whatever is the same storage
//! there is the same folder here, for all jobs.

use ganger_spec::{Lifetime, Mount, Name, limits};
use serde_json::Value;

use crate::{read::Field, text::plain};

/// The fields that say how storage is reached, and not which storage it is.
const ACCESS_FIELDS: [&str; 5] =
    ["fsType", "nodePublishSecretRef", "readOnly", "secretName", "secretRef"];

/// The folder for a claim, which belongs to its namespace. Neither name can hold a `_`.
pub(super) fn claim(name: &str, namespace: &str) -> Mount {
    match namespace {
        "default" => permanent_folder(&plain(name)),
        _ => permanent_folder(&format!("{namespace}_{}", plain(name))),
    }
}

/// The folder for a volume whose type only a cluster can provide, such as `nfs` or `csi`.
pub(super) fn remote(kind: &str, source: &Field) -> Option<Mount> {
    source.skip();
    let mut fields = source.opaque_map()?.as_object()?.clone();
    let read_only = source.get("readOnly").is_true();
    if kind == "nfs" {
        // One export may lie within another.
        let server = source.get("server").required_text();
        let path = source.get("path").required_text();
        let segments = path?.split('/').filter(|segment| !matches!(*segment, "" | "." | ".."));
        let sub_path = Some(Vec::from_iter(segments).join("/")).filter(|path| !path.is_empty());
        return Some(Mount {
            sub_path,
            read_only,
            ..permanent_folder(&format!("_nfs_{}", plain(server?)))
        });
    }
    fields.retain(|key, _| !ACCESS_FIELDS.contains(&key.as_str()));
    let mut identity = Value::Object(fields);
    identity.sort_all_objects();
    let digest = crc32fast::hash(identity.to_string().as_bytes());
    Some(Mount { read_only, ..permanent_folder(&format!("_{kind}_{digest:08x}")) })
}

fn permanent_folder(name: &str) -> Mount {
    let mut folder = Name::resembling(name);
    if name.len() > limits::NAME_BYTES {
        // Names that differ only after the cut must stay apart.
        folder = Name::resembling(&format!("{:08x}_{name}", crc32fast::hash(name.as_bytes())));
    }
    Mount { folder: Some(folder), lasts: Lifetime::Forever, ..Mount::default() }
}
