//! Translating a set of manifests, which may refer to each other.

use serde_json::Value;

use crate::{
    catalog::Catalog,
    kinds::{self, Kind},
    read::{Budget, Field, ReadState},
    translation::{Context, Definition, Translation},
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
        unpack(value, ReadState::new(document, Vec::new(), &budget), &mut found);
    }
    let roots = found.iter().map(|(value, state)| Field::root(value, state));
    let manifests: Vec<_> = roots.map(|root| (Kind::of(&root), root)).collect();

    let mut catalog = Catalog::new(context, &budget);
    for (kind, root) in &manifests {
        if let Some(kind) = kind {
            kind.define(root, &mut catalog);
        }
    }
    let translated =
        manifests.iter().map(|(kind, root)| kind.and_then(|kind| kind.translate(root, &catalog)));
    let translated: Vec<_> = translated.collect();
    // A job with an error may not have been read as far as what it uses.
    if !found.iter().any(|(_, state)| state.has_errors()) {
        catalog.warn_of_unused();
    }
    catalog.warn_of_services();

    let mut translation = Translation::default();
    for ((value, state), items) in found.iter().zip(translated) {
        if let Some(items) = items
            && !state.has_errors()
        {
            translation.items.extend(items.into_iter().map(|item| (state.document(), item)));
        }
        translation.diagnostics.extend(state.conclude(value));
    }
    let unsupported = manifests.iter().filter(|(kind, _)| *kind == Some(Kind::Unsupported));
    translation.unsupported = unsupported.map(|(_, root)| kinds::refusal(root)).collect();
    translation
}

/// Collects the manifests of a document: itself, or the items of a `List`.
fn unpack<'a>(value: &'a Value, state: ReadState, found: &mut Vec<(&'a Value, ReadState)>) {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match value["items"].as_array() {
        Some(items) if is_list => {
            for (position, item) in items.iter().enumerate() {
                unpack(item, state.for_item(position), found);
            }
        }
        _ => found.push((value, state)),
    }
}
