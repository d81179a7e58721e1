//! Whole files: their documents, and what holds between them.

use std::{collections::BTreeMap, path::Path};

use ganger_spec::{Env, JsonSize, Name, closest};

use crate::{
    Definition, Document, Located, Rejection, Source, document, limits, literals, manifests, order,
    rejection::Faults, tree::Node, yaml,
};

/// What files are read for, which decides the kinds that they may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Jobs, and the queues that they need.
    Submit,
    Apply,
    /// Every kind, to run where the [`Setting`] says.
    Convert,
    /// Every kind, to run anywhere: what only a cluster can resolve is left to one.
    Export,
    /// What a manifest refers to may be missing.
    Check,
}

/// What a manifest's meaning depends on.
#[derive(Debug, Clone)]
pub struct Setting {
    pub purpose: Purpose,
    pub stored: Vec<Definition>,
    /// For manifests that name none.
    pub namespace: Option<String>,
    pub on_cluster: bool,
    pub on_host: bool,
    /// The variables that the caller will set, over those of the files.
    pub overrides: Env,
}

impl From<Purpose> for Setting {
    fn from(purpose: Purpose) -> Self {
        Self {
            purpose,
            stored: Vec::new(),
            namespace: None,
            on_cluster: false,
            on_host: false,
            overrides: Env::new(),
        }
    }
}

#[derive(Debug)]
pub struct Contents {
    /// A job comes after those of other files that it waits for.
    pub documents: Vec<Document>,
    pub warnings: Vec<Located>,
}

/// What came of one of several files.
#[derive(Debug)]
pub struct Report {
    pub file: String,
    /// They are whole only if it has no problem.
    pub documents: Vec<Document>,
    pub problems: Vec<Located>,
    pub warnings: Vec<Located>,
    /// For [`Purpose::Check`]: why it could not be run, though it is valid.
    pub refusals: Vec<Located>,
}

/// For a file that could not be read at all.
impl From<Rejection> for Report {
    fn from(Rejection { problems }: Rejection) -> Self {
        let file = problems.first().map(|problem| problem.file.clone()).unwrap_or_default();
        Self { file, documents: Vec::new(), problems, warnings: Vec::new(), refusals: Vec::new() }
    }
}

impl Source {
    /// If not, all of a [`Setting`] but its purpose is beside the point.
    pub fn may_hold_manifests(&self) -> bool {
        self.text.contains("apiVersion")
    }

    pub fn parse(&self, setting: &Setting) -> Result<Contents, Rejection> {
        parse_together(std::slice::from_ref(self), setting)
    }
}

/// Reads files whose documents may refer to each other. A problem in one keeps all out.
pub fn parse_together(sources: &[Source], setting: &Setting) -> Result<Contents, Rejection> {
    let (mut documents, mut problems, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for report in examine(sources, setting) {
        documents.push(report.documents);
        problems.extend(report.problems);
        warnings.extend(report.warnings);
    }
    warnings.truncate(limits::WARNINGS);
    match Rejection::of_all(problems) {
        Some(rejection) => Err(rejection),
        None => Ok(Contents { documents: order::awaited_first(documents), warnings }),
    }
}

/// Like [`parse_together`], with a report on each file.
pub fn examine(sources: &[Source], setting: &Setting) -> Vec<Report> {
    let mut gathered = Gathered::default();
    let (mut nodes, mut foreign) = (yaml::Documents::new(""), Vec::new());
    for source in sources {
        nodes.turn_to(&source.text);
        gathered.read(source, &mut nodes, setting, &mut foreign);
    }
    let unsupported = manifests::read(&foreign, setting, &mut gathered);
    let is_sound = gathered.files.iter().all(|file| file.faults.is_empty());
    gathered.check_limits(foreign.len(), sources.last().map_or(0, |last| last.text.len()));
    gathered.check_purpose(setting.purpose, is_sound);

    // `check` also takes files that only serve others.
    let may_be_empty =
        setting.purpose == Purpose::Check && !foreign.is_empty() && unsupported.is_empty();
    let is_useless = is_sound && gathered.count == 0 && !may_be_empty;
    if is_useless {
        unsupported
            .into_iter()
            .for_each(|remark| manifests::refuse(&foreign, remark, &mut gathered));
    }
    let files = gathered.files.into_iter().zip(sources);
    let mut reports: Vec<_> = files.map(|(file, source)| file.into_report(source)).collect();
    if is_useless && reports.iter().all(|report| report.problems.is_empty()) {
        let hints: Vec<_> = reports.iter().flat_map(|it| &it.warnings).take(3).cloned().collect();
        if let Some(first) = reports.first_mut() {
            let message = nothing_found(setting.purpose, sources.len());
            first.problems = Rejection::of_file(&first.file, &message).problems;
            first.problems.extend(hints);
        }
    }
    reports
}

fn nothing_found(purpose: Purpose, files: usize) -> String {
    let wanted = match purpose {
        Purpose::Apply => "service, schedule, template or queue",
        _ => "job",
    };
    let others = if files > 1 { ", or in those given with it" } else { "" };
    format!("there is no {wanted} in the file{others}")
}

/// One file, while it is read.
pub(crate) struct File {
    /// Each with the offset of its `kind`, or else of its start.
    documents: Vec<(usize, Document)>,
    pub faults: Faults,
    pub warnings: Faults,
    pub refusals: Faults,
}

impl File {
    fn into_report(mut self, source: &Source) -> Report {
        let located = |faults: Faults| faults.into_rejection(&source.file, &source.text).problems;
        self.documents.sort_by_key(|(at, _)| *at);
        Report {
            file: source.file.clone(),
            documents: self.documents.into_iter().map(|(_, document)| document).collect(),
            problems: located(self.faults),
            warnings: located(self.warnings),
            refusals: located(self.refusals),
        }
    }
}

const PASSED_OVER: &str = "this is no job or manifest, and is passed over";

#[derive(Default)]
pub(crate) struct Gathered {
    pub files: Vec<File>,
    count: usize,
    tasks: usize,
    /// Of the jobs, services and templates, as they would be sent.
    size: JsonSize,
    /// Each with the last file that has it.
    queues: BTreeMap<Name, usize>,
}

impl Gathered {
    /// Adds the file's native documents, and puts its manifests in `foreign`.
    fn read(
        &mut self,
        source: &Source,
        nodes: &mut yaml::Documents,
        setting: &Setting,
        foreign: &mut Vec<(usize, Node)>,
    ) {
        let stem = Path::new(&source.file).file_stem().unwrap_or_default();
        let (default_name, position) =
            (Name::resembling(&stem.to_string_lossy()), self.files.len());
        self.files.push(File {
            documents: Vec::new(),
            faults: Faults::default(),
            warnings: Faults::with_room(limits::WARNINGS),
            refusals: Faults::default(),
        });
        while !self.files[position].faults.is_full() && !self.is_over_limit(foreign.len()) {
            let file = &mut self.files[position];
            let faults_before = file.faults.len();
            let Some(node) = nodes.next(&mut file.faults) else {
                let our_keys = ["tasks", "kind", "apiVersion", "metadata"];
                let may_be_ours = our_keys.iter().any(|key| source.text.contains(key));
                if source.is_found && !may_be_ours && file.faults.len() > faults_before {
                    file.faults.truncate(faults_before);
                    file.warnings.add(0, &[], PASSED_OVER);
                }
                break;
            };
            if source.is_found && !is_meant_for_us(&node) {
                file.faults.truncate(faults_before);
                file.warnings.add(node.at, &[], PASSED_OVER);
            } else if manifests::is_manifest(&node) {
                // Charts repeat keys, which does no harm in what is not read.
                if manifests::is_left_out(&node) {
                    file.faults.truncate(faults_before);
                }
                foreign.push((position, node));
            } else if let Some(mut document) =
                document::read(&node, &default_name, &mut file.faults)
            {
                if setting.purpose == Purpose::Check {
                    literals::warn(&node, &mut file.warnings);
                }
                crate::python_path::warn(&node, &mut file.warnings);
                manifests::fit_converted(&node, &mut document, setting, file);
                self.add(position, &node, document, setting.purpose);
            }
        }
    }

    fn is_over_limit(&self, more: usize) -> bool {
        self.count + more > limits::JOBS || self.tasks > limits::TASKS
    }

    pub fn add(&mut self, file: usize, node: &Node, document: Document, purpose: Purpose) {
        let (position, file) = (file, &mut self.files[file]);
        match &document {
            Document::Job(job) => {
                self.tasks += job.tasks.len();
                self.size.add_value(job);
            }
            Document::Template(template) => {
                self.tasks += template.job.tasks.len();
                self.size.add_value(template);
            }
            Document::Service(service) => self.size.add_value(service),
            Document::Queue(queue) => {
                if let Some(earlier) = self.queues.insert(queue.name.clone(), position) {
                    // Each file is valid by itself, which is what `check` is often asked.
                    let is_valid = purpose == Purpose::Check && earlier != position;
                    let list = if is_valid { &mut file.refusals } else { &mut file.faults };
                    let message = format!("the queue `{}` is given twice", queue.name);
                    list.add(node.locate(&["name".into()]), &[], message);
                }
            }
            _ => {}
        }
        self.count += 1;
        file.documents.push((node.entry("kind").map_or(node.at, |entry| entry.at), document));
    }

    /// Each with its file's position and its offset there.
    pub fn documents(&self) -> impl Iterator<Item = (usize, usize, &Document)> {
        let files = self.files.iter().enumerate();
        files.flat_map(|(file, it)| it.documents.iter().map(move |(at, it)| (file, *at, it)))
    }

    /// Reports at `end`, which is that of the last file.
    fn check_limits(&mut self, manifests: usize, end: usize) {
        let has_too_many = manifests > limits::JOBS || self.is_over_limit(0);
        let what = if self.files.len() == 1 { "the file is" } else { "the files are" };
        let Some(last) = self.files.last_mut() else { return };
        if has_too_many {
            let (jobs, tasks) = (limits::JOBS, limits::TASKS);
            last.faults.add(
                end,
                &[],
                format!("{what} over the limit of {jobs} jobs or {tasks} tasks"),
            );
        }
        if let Some(limit) = self.size.passed_limit() {
            let message = format!("as JSON for the server, {what} over the limit of {limit}");
            last.faults.add(end, &[], message);
        }
    }

    fn check_purpose(&mut self, purpose: Purpose, is_sound: bool) {
        let job = self.documents().find(|(.., document)| document.runs_at_once());
        let first = self.documents().next();
        let (file, at, message) = match (purpose, job, first) {
            (Purpose::Apply, Some((file, at, _)), _) => (
                file,
                at,
                "`ganger apply` takes what lasts, such as a service or a job with a `schedule`; start a job with \
                 `ganger run` or `ganger submit`"
                    .to_owned(),
            ),
            (Purpose::Submit, None, Some((file, at, first))) if is_sound => {
                let kind = match first {
                    Document::Definition(definition) => &definition.kind,
                    Document::Queue(_) => "queue",
                    Document::Service(_) => "service",
                    Document::Template(_) => "template",
                    // The server says what to do with a schedule.
                    Document::Job(_) => return,
                };
                (file, at, format!("a {kind} is not run; create or change it with `ganger apply`"))
            }
            _ => return,
        };
        self.files[file].faults.add(at, &[], message);
    }
}

/// Tells a job or a manifest, even one with a slip, from a chart's `values.yaml` and the like.
fn is_meant_for_us(node: &Node) -> bool {
    let has = |key| node.entry(key).is_some();
    let has_tasks = node.entries().iter().any(|entry| {
        let is_slip = closest(&entry.key, ["tasks"]).is_some() && !entry.node.entries().is_empty();
        entry.key == "tasks" || is_slip
    });
    let is_native_kind = node
        .entry("kind")
        .and_then(|kind| kind.node.text())
        .is_some_and(|kind| closest(kind, ["job", "queue", "service", "template"]).is_some());
    has_tasks
        || is_native_kind
        || (has("metadata") && (has("kind") || has("spec")))
        || (has("apiVersion") && has("kind"))
}
