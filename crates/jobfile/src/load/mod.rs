//! Whole files: their documents, and what holds between them.

mod collection;
mod manifests;
mod options;
mod order;
mod secrecy;

use std::path::Path;

use ganger_spec::{Name, closest};

pub use self::options::{Purpose, ReadOptions};
use self::{
    collection::{Collection, File},
    manifests::Manifest,
};
use crate::{
    Document, Located, Rejection, Source, limits, lint, native,
    yaml::{Documents, Node},
};

const PASSED_OVER: &str = "this is no job or manifest, and is passed over";

/// What files that have no problem hold.
#[derive(Debug, Default)]
pub struct Contents {
    /// The documents, in which a job comes after the jobs of other files that it waits for.
    pub documents: Vec<Document>,
    pub warnings: Vec<Located>,
    /// What was made of the sheets that the files name.
    pub notes: Vec<Located>,
}

/// What came of one of several files.
#[derive(Debug, Default)]
pub struct Report {
    pub file: String,
    /// The documents, which are whole only if there is no problem.
    pub documents: Vec<Document>,
    pub problems: Vec<Located>,
    pub warnings: Vec<Located>,
    pub notes: Vec<Located>,
    /// Why the file could not be run, though it is valid. Only [`Purpose::Check`] has these.
    pub refusals: Vec<Located>,
}

impl Report {
    fn new(mut file: File, source: &Source) -> Self {
        let [problems, warnings, refusals] = [file.faults, file.warnings, file.refusals]
            .map(|list| list.into_rejection(&source.file, &source.text, &file.quotable).problems);
        file.documents.sort_by_key(|(at, _)| *at);
        let documents = file.documents.into_iter().map(|(_, document)| document).collect();
        Self {
            file: source.file.clone(),
            documents,
            problems,
            warnings,
            notes: file.notes,
            refusals,
        }
    }
}

/// The report on a file that could not be read at all.
impl From<Rejection> for Report {
    fn from(Rejection { problems }: Rejection) -> Self {
        let file = problems.first().map(|problem| problem.file.clone()).unwrap_or_default();
        let [warnings, notes, refusals] = Default::default();
        Self { file, documents: Vec::new(), problems, warnings, notes, refusals }
    }
}

impl Source {
    pub fn parse(&self, setting: &ReadOptions) -> Result<Contents, Rejection> {
        parse_together(std::slice::from_ref(self), setting)
    }
}

/// Reads files whose documents may refer to each other. A problem in one keeps all out.
pub fn parse_together(sources: &[Source], setting: &ReadOptions) -> Result<Contents, Rejection> {
    let mut documents = Vec::new();
    let mut problems = Vec::new();
    let mut warnings = Vec::new();
    let mut notes = Vec::new();
    for report in examine(sources, setting) {
        documents.push(report.documents);
        problems.extend(report.problems);
        warnings.extend(report.warnings);
        notes.extend(report.notes);
    }
    warnings.truncate(limits::WARNINGS);
    match Rejection::of_all(problems) {
        Some(rejection) => Err(rejection),
        None => Ok(Contents { documents: order::awaited_first(documents), warnings, notes }),
    }
}

/// Reads files as [`parse_together`] does, and reports on each.
pub fn examine(sources: &[Source], setting: &ReadOptions) -> Vec<Report> {
    let mut collection = Collection::default();
    let mut manifests = Vec::new();
    let mut parser = Documents::new("");
    for source in sources {
        parser.turn_to(&source.text);
        read_file(source, &mut parser, setting, &mut collection, &mut manifests);
    }
    let unsupported = manifests::translate(&manifests, setting, &mut collection);
    let is_sound = collection.files.iter().all(|file| file.faults.is_empty());
    collection.check_limits(manifests.len(), sources.last().map_or(0, |last| last.text.len()));
    collection.check_purpose(setting.purpose, is_sound);

    // `check` also takes files that only serve others.
    let may_be_empty =
        setting.purpose == Purpose::Check && !manifests.is_empty() && unsupported.is_empty();
    let is_useless = is_sound && collection.is_empty() && !may_be_empty;
    if is_useless {
        for diagnostic in unsupported {
            manifests::refuse(&manifests, diagnostic, &mut collection);
        }
    }
    let files = collection.files.into_iter().zip(sources);
    let mut reports: Vec<_> = files.map(|(file, source)| Report::new(file, source)).collect();
    if is_useless && reports.iter().all(|report| report.problems.is_empty()) {
        report_nothing_found(&mut reports, setting.purpose);
    }
    reports
}

/// Adds a file's native documents to the collection. Its manifests are only set aside, since they
/// are translated together with those of the other files.
fn read_file(
    source: &Source,
    parser: &mut Documents,
    setting: &ReadOptions,
    collection: &mut Collection,
    manifests: &mut Vec<Manifest>,
) {
    let stem = Path::new(&source.file).file_stem().unwrap_or_default();
    let default_name = Name::resembling(&stem.to_string_lossy());
    let position = collection.add_file();
    collection.sheets.folder = Path::new(&source.file).parent().unwrap_or(Path::new("")).into();
    while !collection.files[position].faults.is_full() && !collection.is_over_limit(manifests.len())
    {
        let file = &mut collection.files[position];
        let Some(node) = next_document(source, parser, file) else { break };
        if manifests::is_manifest(&node) {
            manifests.push(Manifest { file: position, node });
        } else if let Some(mut document) =
            native::read(&node, &default_name, &mut file.faults, &mut collection.sheets)
        {
            file.notes.append(&mut collection.sheets.notes);
            if setting.purpose == Purpose::Check {
                lint::literals::warn(&node, &mut file.warnings);
            }
            lint::python_path::warn(&node, &mut file.warnings);
            manifests::fit_converted(&node, &mut document, setting, file);
            collection.add(position, &node, document, setting.purpose);
        }
    }
}

/// Parses the file's next document, passing over those that are for another program. Notes which
/// of the text that it reads may be quoted.
fn next_document(source: &Source, parser: &mut Documents, file: &mut File) -> Option<Node> {
    loop {
        let start = parser.read_to();
        let faults_before = file.faults.len();
        let node = parser.next(&mut file.faults);
        let is_well_formed = file.faults.len() == faults_before;
        let Some(node) = node else {
            if secrecy::is_unfinished_quotable(parser.top_keys(), source) {
                file.quotable.allow(start..source.text.len());
            }
            if !is_well_formed && source.is_found && !may_be_meant_for_us(source) {
                file.faults.truncate(faults_before);
                file.warnings.add(0, &[], PASSED_OVER);
            }
            return None;
        };
        if secrecy::is_quotable(&node, is_well_formed) {
            file.quotable.allow(start..parser.read_to());
        }
        if source.is_found && !is_meant_for_us(&node) {
            file.faults.truncate(faults_before);
            file.warnings.add(node.at, &[], PASSED_OVER);
            continue;
        }
        // Charts repeat keys, which does no harm in what is not read.
        if manifests::is_left_out(&node) {
            file.faults.truncate(faults_before);
        }
        return Some(node);
    }
}

/// Whether a file that does not parse may be a job or a manifest.
fn may_be_meant_for_us(source: &Source) -> bool {
    ["tasks", "kind", "apiVersion", "metadata"].iter().any(|key| source.text.contains(key))
}

/// Tells a job or a manifest, even one with a typo, from a chart's `values.yaml` and the like.
fn is_meant_for_us(node: &Node) -> bool {
    let has = |key| node.get(key).is_some();
    let has_tasks = node.entries().iter().any(|entry| {
        let is_typo = closest(&entry.key, ["tasks"]).is_some() && !entry.node.entries().is_empty();
        entry.key == "tasks" || is_typo
    });
    let is_native = node.text_at("kind").is_some_and(|kind| closest(kind, native::KINDS).is_some());
    has_tasks
        || is_native
        || (has("metadata") && (has("kind") || has("spec")))
        || (has("apiVersion") && has("kind"))
}

/// Says in the first report that the files hold nothing to use, with a few warnings as hints.
fn report_nothing_found(reports: &mut [Report], purpose: Purpose) {
    let wanted = match purpose {
        Purpose::Apply => "service, schedule, template or queue",
        _ => "job",
    };
    let others = if reports.len() > 1 { ", or in those given with it" } else { "" };
    let message = format!("there is no {wanted} in the file{others}");
    let hints: Vec<_> =
        reports.iter().flat_map(|report| &report.warnings).take(3).cloned().collect();
    if let Some(first) = reports.first_mut() {
        first.problems.push(Located::of_file(&first.file, &message));
        first.problems.extend(hints);
    }
}
