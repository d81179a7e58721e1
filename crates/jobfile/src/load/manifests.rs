//! Has foreign manifests translated, and puts what is said of them at their lines.

use std::collections::BTreeMap;

use ganger_manifest::{
    Context, Diagnostic, Item, Severity, count_named_gpus, reads_kind, translate_in,
};
use smol_str::SmolStr;

use super::{
    Purpose, ReadOptions,
    collection::{Collection, File},
};
use crate::{Document, limits, rejection::Faults, yaml::Node};

/// A Kubernetes manifest, as it was written.
pub struct Manifest {
    /// The position of its file.
    pub file: usize,
    pub node: Node,
}

/// Something that a manifest became.
struct Translated {
    /// The position of the manifest.
    manifest: usize,
    document: Document,
}

pub fn is_manifest(node: &Node) -> bool {
    node.entry("apiVersion").is_some()
}

/// Whether this is a manifest of which nothing but the kind is looked at.
pub fn is_left_out(node: &Node) -> bool {
    match (node.text_at("apiVersion"), node.text_at("kind")) {
        (Some(version), Some(kind)) => !reads_kind(version, kind),
        _ => false,
    }
}

/// Adds what the manifests become. Returns the errors that hold if nothing at all is to be run.
pub fn translate(
    manifests: &[Manifest],
    options: &ReadOptions,
    collection: &mut Collection,
) -> Vec<Diagnostic> {
    let context = Context {
        namespace: options.namespace.as_deref(),
        stored: &options.stored,
        on_host: options.on_host,
        overrides: Some(&options.overrides),
        for_operator: false,
    };
    let values: Vec<_> = manifests.iter().map(|manifest| manifest.node.to_json()).collect();
    let translation = translate_in(context, &values);
    let mut documents = Vec::new();
    for (manifest, item) in translation.items {
        let document = match item {
            Item::Job(job) => Document::Job(job),
            Item::Queue(queue) => Document::Queue(queue),
            Item::Definition(definition) => Document::Definition(definition),
        };
        documents.push(Translated { manifest, document });
    }
    let is_passed_over = pass_over(&mut documents, manifests, options.purpose, collection);

    let mut unresolved = BTreeMap::<usize, Vec<String>>::new();
    for mut diagnostic in translation.diagnostics {
        let is_moot = diagnostic.only_off_cluster && options.on_cluster;
        if is_moot || (is_passed_over[diagnostic.document] && diagnostic.severity < Severity::Error)
        {
            continue;
        }
        let Manifest { file, node } = &manifests[diagnostic.document];
        let file = &mut collection.files[*file];
        let list = match (diagnostic.severity, options.purpose) {
            (Severity::Warning, _) => &mut file.warnings,
            (Severity::Blocker, Purpose::Check) => &mut file.refusals,
            (Severity::Blocker, Purpose::Export) if diagnostic.only_off_cluster => {
                unresolved.entry(diagnostic.document).or_default().push(diagnostic.message.clone());
                diagnostic.message.insert_str(0, "only a cluster can run the job, since here ");
                &mut file.warnings
            }
            (Severity::Blocker | Severity::Error, _) => &mut file.faults,
        };
        add(list, node, diagnostic);
    }
    for Translated { manifest, mut document } in documents {
        if let Document::Job(job) = &mut document
            && let Some(lacks) = unresolved.get(&manifest)
        {
            let first = lacks.iter().take(limits::PROBLEMS).cloned();
            job.kubernetes.get_or_insert_default().unresolved = first.collect();
        }
        fit_to_machine(&mut document, options);
        let Manifest { file, node } = &manifests[manifest];
        collection.add(*file, node, document, options.purpose);
    }
    translation.unsupported
}

pub fn refuse(manifests: &[Manifest], diagnostic: Diagnostic, collection: &mut Collection) {
    let Manifest { file, node } = &manifests[diagnostic.document];
    add(&mut collection.files[*file].faults, node, diagnostic);
}

fn add(list: &mut Faults, node: &Node, Diagnostic { path, message, .. }: Diagnostic) {
    if !list.is_full() {
        let path: Vec<_> = path.0.into_iter().map(SmolStr::from).collect();
        list.add(node.locate(&path), &path, message);
    }
}

/// A chart's jobs are for different occasions. A command takes those that are for it, if there are
/// any, and names the rest. Tells for each manifest whether all that it became was taken out.
fn pass_over(
    documents: &mut Vec<Translated>,
    manifests: &[Manifest],
    purpose: Purpose,
    collection: &mut Collection,
) -> Vec<bool> {
    let reason = |Translated { manifest, document }: &Translated| {
        reason_to_pass_over(&manifests[*manifest].node, document, purpose)
    };
    let is_wanted = |document: &Document| match purpose {
        Purpose::Apply => matches!(document, Document::Job(job) if job.schedule.is_some()),
        _ => document.runs_at_once(),
    };
    let mut is_passed_over = vec![false; manifests.len()];
    let is_taken =
        |translated: &Translated| is_wanted(&translated.document) && reason(translated).is_none();
    if collection.find(is_wanted).is_none() && !documents.iter().any(is_taken) {
        return is_passed_over;
    }
    documents.retain(|translated| {
        let Some(reason) = reason(translated) else { return true };
        let Manifest { file, node } = &manifests[translated.manifest];
        collection.files[*file].warnings.add(node.locate(&["kind".into()]), &[], reason);
        is_passed_over[translated.manifest] = true;
        false
    });
    // A List may have become several documents, of which some are kept.
    for kept in documents {
        is_passed_over[kept.manifest] = false;
    }
    is_passed_over
}

fn reason_to_pass_over(manifest: &Node, document: &Document, purpose: Purpose) -> Option<String> {
    let Document::Job(job) = document else { return None };
    let mut path = ["metadata", "annotations", "helm.sh/hook"].into_iter();
    let hooks = path.try_fold(manifest, |node, key| node.get(key)).and_then(Node::text);
    let other_hooks =
        hooks.filter(|hooks| !hooks.contains("install") && !hooks.contains("upgrade"));
    match (purpose, &job.schedule, other_hooks) {
        (Purpose::Apply, None, _) => Some("a job is passed over; `ganger run` runs it".into()),
        (Purpose::Submit, Some(_), _) => {
            Some("a CronJob is passed over; `ganger apply` stores it".into())
        }
        (Purpose::Submit, None, Some(hooks)) => {
            Some(format!("Helm's {hooks} hook is passed over; to run it, give it alone"))
        }
        _ => None,
    }
}

/// Makes a job that `convert` printed mean what its manifest does.
pub fn fit_converted(node: &Node, document: &mut Document, options: &ReadOptions, file: &mut File) {
    let Document::Job(job) = document else { return };
    let Some(part) = &job.kubernetes else { return };
    if !is_for_machine(options) {
        return;
    }
    let list =
        if options.purpose == Purpose::Check { &mut file.refusals } else { &mut file.faults };
    let path = ["kubernetes", "unresolved"].map(SmolStr::from);
    for lack in &part.unresolved {
        let message =
            format!("only a cluster can run this job, unless it is converted again: {lack}");
        list.add(node.locate(&path), &path, message);
    }
    fit_to_machine(document, options);
}

fn is_for_machine(options: &ReadOptions) -> bool {
    !options.on_cluster && options.purpose != Purpose::Export
}

fn fit_to_machine(document: &mut Document, options: &ReadOptions) {
    if !is_for_machine(options) {
        return;
    }
    match document {
        Document::Job(job) => {
            for task in job.tasks.values_mut().filter(|task| task.is_from_manifest()) {
                count_named_gpus(&mut task.resources);
            }
        }
        Document::Queue(queue) => {
            count_named_gpus(&mut queue.guarantee);
            count_named_gpus(&mut queue.ceiling);
        }
        _ => {}
    }
}
