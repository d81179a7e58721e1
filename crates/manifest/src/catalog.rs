//! What manifests can refer to: the rest of their file, and stored definitions.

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
    Definition, identity,
    read::{Budget, Field, Notes},
    text::escaped,
};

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

/// A ConfigMap or Secret of the file.
pub struct Config<'a> {
    pub files: Rc<FileSet>,
    /// As it is to be created on a cluster.
    pub object: Value,
    namespace: Option<&'a str>,
    is_used: Cell<bool>,
    name: Field<'a>,
}

#[derive(Clone, Copy)]
pub struct Template<'a> {
    pub manifest: &'a Value,
    pub is_stored: bool,
}

#[derive(Default)]
pub struct Catalog<'a> {
    /// For manifests that name none.
    pub namespace: Option<&'a str>,
    configs: BTreeMap<(ConfigKind, &'a str), Vec<Config<'a>>>,
    templates: BTreeMap<&'a str, Template<'a>>,
    /// Each class's value, and whether it is the global default.
    classes: BTreeMap<String, (i32, bool)>,
    queues: RefCell<BTreeSet<Name>>,
}

impl<'a> Catalog<'a> {
    pub fn new(namespace: Option<&'a str>, stored: &'a [Definition], budget: &Budget) -> Self {
        let mut catalog = Self { namespace, ..Self::default() };
        let built_in = [("system-cluster-critical", 0), ("system-node-critical", 1000)];
        catalog.classes = built_in.map(|(it, up)| (it.into(), (2_000_000_000 + up, false))).into();
        for Definition { kind, name, manifest } in stored {
            if kind == "JobTemplate" {
                catalog.templates.insert(name, Template { manifest, is_stored: true });
            } else if kind == "PriorityClass" {
                let notes = Notes::new(0, Vec::new(), budget);
                catalog.add_priority_class(&Field::root(manifest, &notes));
            }
        }
        catalog
    }

    pub fn add_priority_class(&mut self, root: &Field) {
        root.get("description").string();
        let policy = root.get("preemptionPolicy");
        if policy.one_of(&["PreemptLowerPriority", "Never"]) == Some("Never") {
            policy.warn("is ignored: a queue's `preemption` decides whether jobs are evicted");
        }
        let is_default = root.get("globalDefault").is_true();
        let value = root.get("value").int(i32::MIN..=1_000_000_000).unwrap_or(0);
        if let Some(name) = identity::object_name(root) {
            self.classes.insert(name.into(), (value, is_default));
        }
    }

    pub fn priority(&self, class: &str) -> Option<i32> {
        self.classes.get(class).map(|(value, _)| *value)
    }

    /// Of several global defaults Kubernetes takes the lowest.
    pub fn default_priority(&self) -> Option<i32> {
        self.classes.values().filter(|(_, is_default)| *is_default).map(|(value, _)| *value).min()
    }

    pub fn add_template(&mut self, root: &Field<'a>) {
        if let Some((name, manifest)) = identity::object_name(root).zip(root.value()) {
            self.templates.insert(name, Template { manifest, is_stored: false });
        }
    }

    pub fn template(&self, name: &str) -> Option<Template<'a>> {
        self.templates.get(name).copied()
    }

    pub fn add_queue(&mut self, root: &Field) {
        self.queues.get_mut().extend(identity::object_name(root).map(Name::resembling));
    }

    /// Whether a queue that is only implied has yet to be made. It says so once.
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
            root.notes().keep_secret();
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
                let file = file.or_else(|| field.refuse("is not base64"));
                let secret = kind == ConfigKind::Secret;
                files.extend(file.map(|file| (key.to_owned(), File { secret, ..file })));
            }
        }
        let Some((name, manifest)) = identity::object_name(root).zip(root.value()) else { return };
        if root.notes().has_errors() {
            return;
        }
        let metadata = root.get("metadata");
        let (labels, annotations) = identity::labels_and_annotations(&metadata);
        let mut object = manifest.clone();
        object["metadata"] = json!({"name": name, "labels": labels, "annotations": annotations});
        self.configs.entry((kind, name)).or_default().push(Config {
            files: Rc::new(files),
            object: escaped(&object),
            namespace: metadata.get("namespace").text(),
            is_used: Cell::new(false),
            name: metadata.get("name"),
        });
    }

    /// The last of that name. A namespace that is left out could be any.
    pub fn use_config<'s>(
        &'s self,
        kind: ConfigKind,
        name: &'s str,
        namespace: Option<&str>,
    ) -> Option<&'s Config<'s>> {
        let configs: &BTreeMap<(ConfigKind, &str), Vec<Config>> = &self.configs;
        let is_near = |it: &&Config| it.namespace.zip(namespace).is_none_or(|(a, b)| a == b);
        configs.get(&(kind, name))?.iter().rfind(is_near).inspect(|it| it.is_used.set(true))
    }

    pub fn warn_of_unused(&self) {
        for ((kind, _), configs) in &self.configs {
            for config in configs.iter().filter(|config| !config.is_used.get()) {
                config
                    .name
                    .warn(format!("no job in this file uses the {kind}, and it is not kept"));
            }
        }
    }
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
