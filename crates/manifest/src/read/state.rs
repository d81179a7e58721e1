//! What has been read of one manifest, and what there is to say about it.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
};

use ganger_spec::{Path, closest, limits};
use indexmap::IndexMap;
use serde_json::Value;

use crate::translation::{Diagnostic, Severity};

/// A path within a manifest: keys, and positions in lists.
type Segments = Vec<String>;

/// The memory that one file's translation has taken. Replicas, variables and volumes multiply
/// each other, so a small file could otherwise ask for any amount.
#[derive(Clone, Default)]
pub struct Budget(Rc<Cell<usize>>);

impl Budget {
    const BYTES: usize = 4 * limits::FILE_BYTES;
}

/// What has been read of one manifest, and the diagnostics so far. Every [`Field`](super::Field) of
/// the manifest shares it.
pub struct ReadState {
    document: usize,
    /// Where the manifest is in its document, if that is a `List`.
    prefix: Segments,
    budget: Budget,
    progress: RefCell<Progress>,
}

/// How much a diagnostic matters, and where.
#[derive(Clone, Copy)]
pub(super) struct Impact {
    pub severity: Severity,
    pub only_off_cluster: bool,
}

impl Impact {
    pub const ERROR: Self = Self { severity: Severity::Error, only_off_cluster: false };
}

#[derive(Default)]
struct Progress {
    /// The keys that were asked for in each map, whether it has them or not.
    asked: HashMap<Segments, BTreeSet<String>>,
    skipped: HashSet<Segments>,
    pods: HashSet<Segments>,
    /// Diagnostics by place and message, because a template may be read once for each of many
    /// tasks.
    diagnostics: IndexMap<(Segments, String), Impact>,
    has_errors: bool,
    is_too_large: bool,
    is_secret: bool,
}

impl ReadState {
    pub fn new(document: usize, prefix: Segments, budget: &Budget) -> Self {
        Self { document, prefix, budget: budget.clone(), progress: RefCell::default() }
    }

    pub fn for_item(&self, position: usize) -> Self {
        let prefix = [self.prefix.clone(), vec!["items".into(), position.to_string()]].concat();
        Self::new(self.document, prefix, &self.budget)
    }

    /// A fresh state with the same budget, for reading another manifest on this one's behalf.
    pub fn for_other_manifest(&self) -> Self {
        Self::new(self.document, Vec::new(), &self.budget)
    }

    pub fn document(&self) -> usize {
        self.document
    }

    pub fn has_errors(&self) -> bool {
        self.progress.borrow().has_errors
    }

    /// From here on, no diagnostic quotes a value of the wrong type.
    pub fn keep_secret(&self) {
        self.progress.borrow_mut().is_secret = true;
    }

    pub(super) fn is_secret(&self) -> bool {
        self.progress.borrow().is_secret
    }

    pub fn forget_blockers(&self) {
        self.progress
            .borrow_mut()
            .diagnostics
            .retain(|_, impact| impact.severity != Severity::Blocker);
    }

    pub(super) fn ask(&self, map: &[String], key: &str) {
        let asked = &mut self.progress.borrow_mut().asked;
        match asked.get_mut(map) {
            Some(keys) => {
                keys.insert(key.into());
            }
            None => {
                asked.insert(map.to_vec(), BTreeSet::from([key.into()]));
            }
        }
    }

    pub(super) fn skip(&self, path: &[String]) {
        self.progress.borrow_mut().skipped.insert(path.to_vec());
    }

    pub(super) fn mark_as_pod(&self, path: &[String]) {
        self.progress.borrow_mut().pods.insert(path.to_vec());
    }

    pub(super) fn report(&self, path: &[String], impact: Impact, message: String) {
        let mut progress = self.progress.borrow_mut();
        progress.has_errors |= impact.severity == Severity::Error;
        progress.diagnostics.insert((path.to_vec(), message), impact);
    }

    pub(super) fn charge(&self, path: &[String], bytes: usize) -> Option<()> {
        let total = self.budget.0.get().saturating_add(bytes);
        let was_too_large = self.progress.borrow().is_too_large;
        if total <= Budget::BYTES && !was_too_large {
            self.budget.0.set(total);
            return Some(());
        }
        if !was_too_large {
            self.progress.borrow_mut().is_too_large = true;
            let message = format!("the file would grow past {} MiB here", Budget::BYTES >> 20);
            self.report(path, Impact::ERROR, message);
        }
        None
    }

    /// All diagnostics, with a warning for each field of `manifest` that nothing has read.
    pub fn conclude(&self, manifest: &Value) -> Vec<Diagnostic> {
        let mut progress = self.progress.take();
        progress.warn_of_unread(manifest, &mut Vec::new(), false);
        let mut distinct = IndexMap::new();
        for ((path, message), impact) in progress.diagnostics {
            let (path, is_below_fault) = nearest(manifest, path);
            if !is_below_fault {
                distinct.insert((path, message), impact);
            }
        }
        distinct
            .into_iter()
            .map(|((path, message), impact)| self.place(path, message, impact))
            .collect()
    }

    pub(super) fn place(&self, path: Segments, message: String, impact: Impact) -> Diagnostic {
        let path = Path([self.prefix.clone(), path].concat());
        let Impact { severity, only_off_cluster } = impact;
        Diagnostic { document: self.document, path, severity, only_off_cluster, message }
    }
}

impl Progress {
    fn warn_of_unread(&mut self, value: &Value, path: &mut Segments, in_pod: bool) {
        if self.skipped.contains(path) {
            return;
        }
        let in_pod = in_pod || self.pods.contains(path);
        for (position, item) in value.as_array().into_iter().flatten().enumerate() {
            path.push(position.to_string());
            self.warn_of_unread(item, path, in_pod);
            path.pop();
        }
        let Some((map, asked)) = value.as_object().zip(self.asked.remove(path)) else { return };
        let missing = asked.iter().map(String::as_str).filter(|key| !map.contains_key(*key));
        for (key, value) in map.iter().filter(|(_, value)| !is_empty(value)) {
            path.push(key.clone());
            if asked.contains(key) {
                self.warn_of_unread(value, path, in_pod);
            } else if let Some(meant) = closest(key, missing.clone()) {
                self.warn(path, false, format!("is ignored; did you mean `{meant}`?"));
            } else if !self.has_errors {
                // After an error the reading may have stopped short, so this could be untrue.
                let message = if in_pod { "is ignored without a cluster" } else { "is ignored" };
                self.warn(path, in_pod, message.into());
            }
            path.pop();
        }
    }

    fn warn(&mut self, path: &Segments, only_off_cluster: bool, message: String) {
        self.diagnostics.insert(
            (path.clone(), message),
            Impact { severity: Severity::Warning, only_off_cluster },
        );
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Cuts a path after the first key that the manifest lacks. Also tells whether it leads into a
/// value of the wrong type, which has an error of its own.
fn nearest(mut value: &Value, mut path: Segments) -> (Segments, bool) {
    for (depth, segment) in path.iter().enumerate() {
        let (next, kept) = match (value, segment.parse::<usize>()) {
            (Value::Object(map), _) => (map.get(segment), depth + 1),
            (Value::Array(items), Ok(position)) => (items.get(position), depth),
            (Value::Null, _) => (None, depth),
            _ => return (path, true),
        };
        let Some(next) = next else {
            path.truncate(kept);
            break;
        };
        value = next;
    }
    (path, false)
}
