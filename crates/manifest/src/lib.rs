//! Translates Volcano, Kubeflow and Kubernetes manifests into the one job model. It does no IO.
//!
//! Each kind reads its fields through a [`read::Field`], which remembers what was read, and wires
//! its pod templates as upstream's controller would. [`draft::Draft::finish`] then turns those
//! pods into tasks, in the same way for every kind.

mod batch;
mod binding;
mod catalog;
mod cron;
mod draft;
mod gang;
mod gpu;
mod identity;
mod kind;
mod kubeflow;
mod origin;
mod pod;
mod quantity;
mod read;
mod service;
mod text;
mod translation;
mod volcano;

pub use gpu::count_named_gpus;
pub use kind::reads_kind;
use serde_json::Value;
pub use translation::{Context, Definition, Item, Remark, Severity, Translation};

use crate::{
    catalog::Catalog,
    kind::Kind,
    read::{Budget, Field, Notes},
};

/// Translates manifests, which may refer to each other and to `stored`.
///
/// A manifest with an error yields no item, and the others are translated all the same.
pub fn translate(documents: &[Value], stored: &[Definition]) -> Translation {
    translate_in(Context { stored, ..Context::default() }, documents)
}

/// Like [`translate`], with more that their meaning depends on.
pub fn translate_in(context: Context, documents: &[Value]) -> Translation {
    let budget = Budget::default();
    let mut found = Vec::new();
    for (document, value) in documents.iter().enumerate() {
        unpack(value, Notes::new(document, Vec::new(), &budget), &mut found);
    }
    let roots = found.iter().map(|(value, notes)| Field::root(value, notes));
    let manifests: Vec<_> = roots.map(|root| (Kind::of(&root), root)).collect();

    let mut catalog = Catalog::new(context, &budget);
    for (kind, root) in &manifests {
        kind.inspect(|kind| kind.define(root, &mut catalog));
    }
    let translated =
        manifests.iter().map(|(kind, root)| kind.and_then(|kind| kind.translate(root, &catalog)));
    let translated: Vec<_> = translated.collect();
    // A job with an error may not have been read as far as what it uses.
    if !found.iter().any(|(_, notes)| notes.has_errors()) {
        catalog.warn_of_unused();
    }
    catalog.warn_of_services();

    let mut translation = Translation::default();
    for ((value, notes), items) in found.iter().zip(translated) {
        let items = items.filter(|_| !notes.has_errors()).into_iter().flatten();
        translation.items.extend(items.map(|item| (notes.document(), item)));
        translation.remarks.extend(notes.conclude(value));
    }
    let unsupported = manifests.iter().filter(|(kind, _)| *kind == Some(Kind::Unsupported));
    translation.unsupported = unsupported.map(|(_, root)| kind::refusal(root)).collect();
    translation
}

/// A `List` stands for its items.
fn unpack<'a>(value: &'a Value, notes: Notes, found: &mut Vec<(&'a Value, Notes)>) {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let Some(items) = value["items"].as_array().filter(|_| is_list) else {
        return found.push((value, notes));
    };
    for (position, item) in items.iter().enumerate() {
        unpack(item, notes.for_item(position), found);
    }
}
