//! Which documents a message may quote.
//!
//! A document is quoted only when it is known to be something other than a Secret. So a Secret
//! stays out of messages however it is damaged: a misspelt `kind` or a syntax error makes it
//! unknown, never safe.

use ganger_manifest::reads_kind;
use smol_str::SmolStr;

use super::manifests::is_manifest;
use crate::{Source, native::KINDS, yaml::Node};

/// Keys that a job, a template or a service has at its top, and a Secret never has.
const NATIVE_KEYS: [&str; 2] = ["tasks", "run"];

/// Whether a document that was parsed to its end may be quoted. It is not `is_well_formed` if it
/// repeats a key, for example.
pub fn is_quotable(document: &Node, is_well_formed: bool) -> bool {
    if is_manifest(document) {
        // Where a `---` is missing, a Secret is joined to the manifest before it.
        return is_well_formed && is_public_manifest(document);
    }
    let is_native = match document.text_at("kind") {
        Some(kind) => KINDS.iter().any(|native| native.eq_ignore_ascii_case(kind)),
        None => NATIVE_KEYS.iter().any(|key| document.get(key).is_some()),
    };
    is_native && !holds_converted_secrets(document)
}

/// Whether a document with a syntax error may be quoted, given the keys read before the error. The
/// rest of the document is unknown, so the whole file must be without manifests.
pub fn is_unfinished_quotable(top_keys: &[SmolStr], source: &Source) -> bool {
    top_keys.iter().any(|key| NATIVE_KEYS.contains(&key.as_str())) && !source.may_hold_manifests()
}

/// Whether this is a manifest of a known kind that is no Secret, or a list of only those.
fn is_public_manifest(manifest: &Node) -> bool {
    let Some(version) = manifest.text_at("apiVersion") else { return false };
    match manifest.text_at("kind") {
        None | Some("Secret") => false,
        Some(kind) if kind.ends_with("List") => manifest
            .get("items")
            .is_some_and(|items| items.one_or_many().iter().all(is_public_manifest)),
        Some(kind) => reads_kind(version, kind),
    }
}

/// Whether a job has the fields in which `convert` puts the values of Secrets.
fn holds_converted_secrets(job: &Node) -> bool {
    let sets = job.get("files").map_or(&[][..], Node::entries);
    let mut files = sets.iter().flat_map(|set| set.node.entries());
    job.get("kubernetes").is_some() || files.any(|file| file.node.get("secret").is_some())
}
