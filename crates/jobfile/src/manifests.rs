//! Has foreign manifests translated, and puts what is said of them at their lines.

use std::collections::BTreeMap;

use ganger_manifest::{
    Context, Item, Remark, Severity, count_named_gpus, reads_kind, translate_in,
};
use smol_str::SmolStr;

use crate::{
    Document, Purpose, Setting,
    contents::{File, Gathered},
    json,
    rejection::Faults,
    tree::Node,
};

/// Each with the position of its file.
type Manifests = [(usize, Node)];

pub fn is_manifest(node: &Node) -> bool {
    node.entry("apiVersion").is_some()
}

/// Whether nothing in the manifest but its kind is looked at.
pub fn is_left_out(node: &Node) -> bool {
    let text = |key| node.entry(key).and_then(|entry| entry.node.text());
    text("apiVersion").zip(text("kind")).is_some_and(|(version, kind)| !reads_kind(version, kind))
}

/// Adds what the manifests become. Returns the errors that hold if nothing at all is to be run.
pub fn read(manifests: &Manifests, setting: &Setting, gathered: &mut Gathered) -> Vec<Remark> {
    let context = Context {
        namespace: setting.namespace.as_deref(),
        stored: &setting.stored,
        on_host: setting.on_host,
        overrides: Some(&setting.overrides),
    };
    let values: Vec<_> = manifests.iter().map(|(_, node)| json::of(node)).collect();
    let translation = translate_in(context, &values);
    let document = |(position, item)| match item {
        Item::Job(job) => (position, Document::Job(job)),
        Item::Queue(queue) => (position, Document::Queue(queue)),
        Item::Definition(definition) => (position, Document::Definition(definition)),
    };
    let mut documents: Vec<_> = translation.items.into_iter().map(document).collect();
    let is_passed_over = pass_over(&mut documents, manifests, setting.purpose, gathered);

    let mut unresolved = BTreeMap::<usize, Vec<String>>::new();
    for mut remark in translation.remarks {
        let is_moot = remark.only_off_cluster && setting.on_cluster;
        if is_moot || (is_passed_over[remark.document] && remark.severity < Severity::Error) {
            continue;
        }
        let (position, node) = &manifests[remark.document];
        let file = &mut gathered.files[*position];
        let list = match (remark.severity, setting.purpose) {
            (Severity::Warning, _) => &mut file.warnings,
            (Severity::Blocker, Purpose::Check) => &mut file.refusals,
            (Severity::Blocker, Purpose::Export) if remark.only_off_cluster => {
                unresolved.entry(remark.document).or_default().push(remark.message.clone());
                remark.message.insert_str(0, "only a cluster can run the job, since here ");
                &mut file.warnings
            }
            (Severity::Blocker | Severity::Error, _) => &mut file.faults,
        };
        add(list, node, remark);
    }
    for (position, mut document) in documents {
        if let (Document::Job(job), Some(lacks)) = (&mut document, unresolved.get(&position)) {
            let first = lacks.iter().take(crate::limits::PROBLEMS).cloned();
            job.kubernetes.get_or_insert_default().unresolved = first.collect();
        }
        fit_to_machine(&mut document, setting);
        let (file, node) = &manifests[position];
        gathered.add(*file, node, document, setting.purpose);
    }
    translation.unsupported
}

pub fn refuse(manifests: &Manifests, remark: Remark, gathered: &mut Gathered) {
    let (file, node) = &manifests[remark.document];
    add(&mut gathered.files[*file].faults, node, remark);
}

fn add(list: &mut Faults, node: &Node, Remark { path, message, .. }: Remark) {
    if !list.is_full() {
        let path: Vec<_> = path.0.into_iter().map(SmolStr::from).collect();
        list.add(node.locate(&path), &path, message);
    }
}

/// A chart's jobs are for different occasions. A command takes those that are for it, if there are
/// any, and names the rest. Tells for each manifest whether all that it became was taken out.
fn pass_over(
    documents: &mut Vec<(usize, Document)>,
    manifests: &Manifests,
    purpose: Purpose,
    gathered: &mut Gathered,
) -> Vec<bool> {
    let reason = |(position, document): &(usize, Document)| {
        reason_to_pass_over(&manifests[*position].1, document, purpose)
    };
    let is_wanted = |document: &Document| match purpose {
        Purpose::Apply => matches!(document, Document::Job(job) if job.schedule.is_some()),
        _ => document.runs_at_once(),
    };
    let mut is_passed_over = vec![false; manifests.len()];
    if !gathered.documents().any(|(.., native)| is_wanted(native))
        && !documents.iter().any(|it| is_wanted(&it.1) && reason(it).is_none())
    {
        return is_passed_over;
    }
    documents.retain(|document| {
        let Some(reason) = reason(document) else { return true };
        let (file, node) = &manifests[document.0];
        gathered.files[*file].warnings.add(node.locate(&["kind".into()]), &[], reason);
        is_passed_over[document.0] = true;
        false
    });
    // A List may have become more.
    documents.iter().for_each(|(position, _)| is_passed_over[*position] = false);
    is_passed_over
}

fn reason_to_pass_over(manifest: &Node, document: &Document, purpose: Purpose) -> Option<String> {
    let Document::Job(job) = document else { return None };
    let mut path = ["metadata", "annotations", "helm.sh/hook"].into_iter();
    let hooks =
        path.try_fold(manifest, |node, key| Some(&node.entry(key)?.node)).and_then(Node::text);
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

/// Has a job that `convert` printed mean what its manifest does.
pub fn fit_converted(node: &Node, document: &mut Document, setting: &Setting, file: &mut File) {
    let Document::Job(job) = document else { return };
    let Some(part) = job.kubernetes.as_ref().filter(|_| is_for_machine(setting)) else { return };
    let list =
        if setting.purpose == Purpose::Check { &mut file.refusals } else { &mut file.faults };
    let path = ["kubernetes", "unresolved"].map(SmolStr::from);
    for lack in &part.unresolved {
        let message =
            format!("only a cluster can run this job, unless it is converted again: {lack}");
        list.add(node.locate(&path), &path, message);
    }
    fit_to_machine(document, setting);
}

fn is_for_machine(setting: &Setting) -> bool {
    !setting.on_cluster && setting.purpose != Purpose::Export
}

fn fit_to_machine(document: &mut Document, setting: &Setting) {
    match document {
        _ if !is_for_machine(setting) => {}
        Document::Job(job) => {
            let pods = job.tasks.values_mut().filter(|task| task.is_from_manifest());
            pods.for_each(|task| count_named_gpus(&mut task.resources));
        }
        Document::Queue(queue) => {
            count_named_gpus(&mut queue.guarantee);
            count_named_gpus(&mut queue.ceiling);
        }
        _ => {}
    }
}
