//! What manifests can refer to: each other, and stored definitions.

mod binding;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fmt,
    rc::Rc,
};

use base64::prelude::*;
use ganger_spec::{File, FileSet, Name, Reference};
use serde_json::{Value, json};

use crate::{
    identity,
    pod::Service,
    read::{Budget, Field, ReadState},
    text::escaped,
    translation::{Context, Definition},
};

/// The two kinds of object that hold files and variables for pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConfigKind {
    ConfigMap,
    Secret,
}

impl fmt::Display for ConfigKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A ConfigMap or Secret among the manifests.
pub struct Config<'a> {
    pub files: Rc<FileSet>,
    /// The object as it is to be created on a cluster.
    pub object: Value,
    is_used: Cell<bool>,
    name: Field<'a>,
}

/// A JobTemplate, from the same set of manifests or stored earlier.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    pub manifest: &'a Value,
    pub is_stored: bool,
}

/// Objects of one kind and name, each with the namespace that it states.
type ByNamespace<'a, T> = Vec<(Option<&'a str>, T)>;

/// A Service among the manifests.
struct DeclaredService<'a> {
    service: Service,
    root: Field<'a>,
    selects_a_job: Cell<bool>,
}

struct PriorityClass {
    value: i32,
    preempts: bool,
    is_default: bool,
}

/// The objects that a manifest can refer to by name: ConfigMaps, Secrets, Services, claims,
/// templates and priority classes.
///
/// It is filled from all manifests before any job is read, so their order does not matter. It
/// remembers what was used, in order to warn of the rest.
#[derive(Default)]
pub struct Catalog<'a> {
    pub context: Context<'a>,
    configs: BTreeMap<(ConfigKind, &'a str), ByNamespace<'a, Config<'a>>>,
    templates: BTreeMap<&'a str, ByNamespace<'a, &'a Value>>,
    stored_templates: BTreeMap<&'a str, &'a Value>,
    services: BTreeMap<String, ByNamespace<'a, DeclaredService<'a>>>,
    claims: BTreeMap<&'a str, ByNamespace<'a, &'a Value>>,
    volumes: Vec<Field<'a>>,
    /// The labels of the pods that are left out, as a Deployment's are, by their namespaces.
    absent_pods: Vec<(Option<&'a str>, &'a Value)>,
    classes: BTreeMap<String, PriorityClass>,
    queues: RefCell<BTreeSet<Name>>,
}

impl<'a> Catalog<'a> {
    pub fn new(context: Context<'a>, budget: &Budget) -> Self {
        let mut catalog = Self { context, ..Self::default() };
        let built_in =
            [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
        for (name, value) in built_in {
            catalog
                .classes
                .insert(name.into(), PriorityClass { value, preempts: true, is_default: false });
        }
        for Definition { kind, name, manifest } in context.stored {
            if kind == "JobTemplate" {
                catalog.stored_templates.insert(name, manifest);
            } else if kind == "PriorityClass" {
                let state = ReadState::new(0, Vec::new(), budget);
                catalog.add_priority_class(&Field::root(manifest, &state));
            }
        }
        catalog
    }

    /// The last object that is in `namespace`, or else the last that states none, since that one is
    /// applied wherever its user chooses.
    fn find<'s, T>(&self, all: &'s ByNamespace<T>, namespace: &str) -> Option<&'s T> {
        let default = self.context.namespace.unwrap_or("default");
        let exact = all.iter().rfind(|(stated, _)| stated.unwrap_or(default) == namespace);
        exact.or_else(|| all.iter().rfind(|(stated, _)| stated.is_none())).map(|(_, object)| object)
    }

    pub fn add_priority_class(&mut self, root: &Field) {
        root.get("description").string();
        let policy = root.get("preemptionPolicy");
        let preempts = policy.one_of(&["PreemptLowerPriority", "Never"]) != Some("Never");
        let is_default = root.get("globalDefault").is_true();
        let value = root.get("value").int(i32::MIN..=1_000_000_000).unwrap_or(0);
        if let Some(name) = identity::object_name(root) {
            self.classes.insert(name.into(), PriorityClass { value, preempts, is_default });
        }
    }

    pub fn priority(&self, class: &str) -> Option<i32> {
        self.classes.get(class).map(|class| class.value)
    }

    /// The global default. Kubernetes takes the lowest of several.
    pub fn default_priority(&self) -> Option<i32> {
        self.classes.values().filter(|class| class.is_default).map(|class| class.value).min()
    }

    /// Whether the class says `preemptionPolicy: Never`. `None` stands for the global default.
    pub fn never_preempts(&self, class: Option<&str>) -> bool {
        let class = match class {
            Some(name) => self.classes.get(name),
            None => self
                .classes
                .values()
                .filter(|class| class.is_default)
                .min_by_key(|class| class.value),
        };
        class.is_some_and(|class| !class.preempts)
    }

    pub fn add_template(&mut self, root: &Field<'a>) {
        if let Some((name, manifest)) = identity::object_name(root).zip(root.value()) {
            self.templates.entry(name).or_default().push((namespace_of(root), manifest));
        }
    }

    pub fn template(&self, name: &str, namespace: &str) -> Option<Template<'a>> {
        match self.templates.get(name).and_then(|all| self.find(all, namespace)) {
            Some(manifest) => Some(Template { manifest, is_stored: false }),
            None => Some(Template { manifest: self.stored_templates.get(name)?, is_stored: true }),
        }
    }

    pub fn add_volume(&mut self, root: &Field<'a>) {
        root.get("kind").warn("this PersistentVolume is not created");
        self.volumes.push(root.clone());
    }

    pub fn add_claim(&mut self, root: &Field<'a>) {
        root.get("kind").warn("this PersistentVolumeClaim is not created");
        let Some(claim) = root.value() else { return };
        if let Some(name) = claim["metadata"]["name"].as_str() {
            self.claims.entry(name).or_default().push((namespace_of(root), claim));
        }
    }

    /// The PersistentVolume that a cluster would bind the claim to, if the manifests leave no doubt.
    pub fn volume_of(&self, name: &str, namespace: &str) -> Option<&Field<'a>> {
        let claim = self.find(self.claims.get(name)?, namespace)?;
        let volumes = self.volumes.iter().filter_map(Field::value).collect::<Vec<_>>();
        let rivals = self.claims.values().flatten().map(|(_, claim)| *claim);
        Some(&self.volumes[binding::choose(claim, namespace, rivals, &volumes)?])
    }

    pub fn add_service(&mut self, root: &Field<'a>) {
        let Some(service) = root.value().and_then(Service::read) else {
            return root.get("kind").warn("this Service is not created");
        };
        let all = self.services.entry(service.name.clone()).or_default();
        let declared =
            DeclaredService { service, root: root.clone(), selects_a_job: Cell::new(false) };
        all.push((namespace_of(root), declared));
    }

    pub fn add_unsupported(&mut self, root: &Field<'a>) {
        if let Some(manifest) = root.value()
            && let Some(labels) = manifest.pointer("/spec/template/metadata/labels")
        {
            self.absent_pods.push((namespace_of(root), labels));
        }
    }

    /// The Services of the namespace for which `selects` holds. One that also selects a
    /// Deployment's pods is left out: Helm gives a Job the labels of its Deployment, whose Service
    /// is not meant for the Job.
    pub fn use_services(
        &self,
        namespace: &str,
        selects: impl Fn(&Service) -> bool,
    ) -> Vec<Service> {
        let is_for_others = |service: &Service| {
            let mut others = self.absent_pods.iter();
            others.any(|(stated, labels)| {
                stated.is_none_or(|stated| stated == namespace) && service.matches(labels)
            })
        };
        let mut used = Vec::new();
        for declared in self.services.values().filter_map(|all| self.find(all, namespace)) {
            if selects(&declared.service) && !is_for_others(&declared.service) {
                declared.selects_a_job.set(true);
                used.push(declared.service.clone());
            }
        }
        used
    }

    pub fn warn_of_services(&self) {
        for (_, DeclaredService { service, root, selects_a_job }) in
            self.services.values().flatten()
        {
            if !selects_a_job.get() {
                root.get("kind").warn("this Service is not created");
                continue;
            }
            root.get("kind").warn(
                "this Service is not created; without a cluster, the job that it selects can use \
                 its names all the same",
            );
            if service.changes_ports() {
                root.get("spec").get("ports").warn_off_cluster(
                    "nothing listens on `port` without a cluster; where the manifests write it \
                     after the Service's name, `targetPort` is put in",
                );
            }
        }
    }

    pub fn add_queue(&mut self, root: &Field) {
        if let Some(name) = identity::object_name(root) {
            self.queues.get_mut().insert(Name::resembling(name));
        }
    }

    /// Whether a queue that is only implied has yet to be made. It answers `true` once for each
    /// name.
    pub fn claim_queue(&self, name: &Name) -> bool {
        self.queues.borrow_mut().insert(name.clone())
    }

    pub fn add_config(&mut self, kind: ConfigKind, root: &Field<'a>) {
        root.get("immutable").flag();
        let (encoded, literal) = match kind {
            ConfigKind::ConfigMap => ("binaryData", "data"),
            ConfigKind::Secret => ("data", "stringData"),
        };
        if kind == ConfigKind::Secret {
            root.state().keep_secret();
            root.get("type").string();
        }
        let mut files = FileSet::new();
        for (map, is_encoded) in [(encoded, true), (literal, false)] {
            for (key, field) in root.get(map).entries() {
                let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
                let is_valid = key.chars().all(is_allowed) && !matches!(key, "" | "." | "..");
                field.require(is_valid, "a key is made of letters, digits, `-`, `_` and `.`");
                let text = field.string().unwrap_or("");
                let file = if is_encoded { decoded(text) } else { Some(literal_file(text)) };
                let Some(file) = file else {
                    field.error("is not base64");
                    continue;
                };
                let secret = kind == ConfigKind::Secret;
                files.insert(key.to_owned(), File { secret, ..file });
            }
        }
        let Some((name, manifest)) = identity::object_name(root).zip(root.value()) else { return };
        if root.state().has_errors() {
            return;
        }
        let metadata = root.get("metadata");
        let (labels, annotations) = identity::labels_and_annotations(&metadata);
        let mut object = manifest.clone();
        object["metadata"] = json!({"name": name, "labels": labels, "annotations": annotations});
        let config = Config {
            files: Rc::new(files),
            object: escaped(&object),
            is_used: Cell::new(false),
            name: metadata.get("name"),
        };
        self.configs.entry((kind, name)).or_default().push((namespace_of(root), config));
    }

    fn configs_named<'s>(
        &'s self,
        kind: ConfigKind,
        name: &'s str,
    ) -> Option<&'s ByNamespace<'s, Config<'s>>> {
        let configs: &BTreeMap<(ConfigKind, &str), ByNamespace<Config>> = &self.configs;
        configs.get(&(kind, name))
    }

    pub fn use_config<'s>(
        &'s self,
        kind: ConfigKind,
        name: &'s str,
        namespace: &str,
    ) -> Option<&'s Config<'s>> {
        let config = self.find(self.configs_named(kind, name)?, namespace)?;
        config.is_used.set(true);
        Some(config)
    }

    /// What to tell whoever asked [`use_config`](Self::use_config) in vain.
    pub fn missing_config(&self, kind: ConfigKind, name: &str, namespace: &str) -> String {
        match self.configs_named(kind, name).and_then(|all| all.last()?.0) {
            Some(other) => format!(
                "there is no {kind} {name:?} in the namespace {namespace}, only in {other}; \
                 `--namespace` sets that of manifests which name none"
            ),
            None => format!("there is no {kind} {name:?}; give its file too"),
        }
    }

    pub fn warn_of_unused(&self) {
        for ((kind, _), configs) in &self.configs {
            for (_, config) in configs.iter().filter(|(_, config)| !config.is_used.get()) {
                config.name.warn(format!(
                    "no job uses this {kind}, and it is not kept; it serves the jobs that are \
                     given with it"
                ));
            }
        }
    }
}

fn namespace_of<'a>(root: &Field<'a>) -> Option<&'a str> {
    root.value()?["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
}

/// A file whose text may hold references.
pub fn file(text: impl Into<String>) -> File {
    File { text: text.into(), ..File::default() }
}

fn literal_file(text: &str) -> File {
    file(Reference::escape(text))
}

fn decoded(encoded: &str) -> Option<File> {
    let encoded = encoded.replace(['\n', '\r'], "");
    let text = String::from_utf8(BASE64_STANDARD.decode(&encoded).ok()?).ok();
    Some(match text.filter(|text| !text.contains('\0')) {
        Some(text) => literal_file(&text),
        None => File { base64: Some(encoded), ..File::default() },
    })
}
