//! Has a file's foreign manifests translated, and puts what is said of them at their lines.

use ganger_manifest::{Item, Remark, Severity, translate_in};
use smol_str::SmolStr;

use crate::{Document, Purpose, Setting, json, rejection::Faults, tree::Node};

pub fn is_manifest(node: &Node) -> bool {
    node.entry("apiVersion").is_some()
}

/// Each document comes with the manifest that it was made from.
pub fn read<'a>(
    nodes: &'a [Node],
    setting: &Setting,
    faults: &mut Faults,
    warnings: &mut Faults,
) -> Vec<(&'a Node, Document)> {
    let (documents, namespace) =
        (Vec::from_iter(nodes.iter().map(json::of)), setting.cluster_namespace.as_deref());
    let translation = translate_in(namespace, &documents, &setting.stored);
    for Remark { document, path, severity, only_off_cluster, message } in translation.remarks {
        let path: Vec<_> = path.0.into_iter().map(SmolStr::from).collect();
        let list = match severity {
            _ if only_off_cluster && namespace.is_some() => continue,
            Severity::Warning => &mut *warnings,
            Severity::Blocker if setting.purpose == Purpose::Check => &mut *warnings,
            Severity::Blocker | Severity::Error => &mut *faults,
        };
        if !list.is_full() {
            list.add(nodes[document].locate(&path), &path, message);
        }
    }
    let document = |(position, item): (usize, Item)| {
        let document = match item {
            Item::Job(job) => Document::Job(job),
            Item::Queue(queue) => Document::Queue(queue),
            Item::Definition(definition) => Document::Definition(definition),
        };
        (&nodes[position], document)
    };
    translation.items.into_iter().map(document).collect()
}
