//! What has been read of one manifest, and what there is to say about it.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
};

use ganger_spec::{Path, closest, limits};
use indexmap::IndexMap;
use serde_json::Value;

use crate::{Remark, Severity};

type Steps = Vec<String>;

/// The memory that one file's translation has taken. Replicas, variables and volumes multiply
/// each other, so a small file could otherwise ask for any amount.
#[derive(Clone, Default)]
pub struct Budget(Rc<Cell<usize>>);

impl Budget {
    const BYTES: usize = 4 * limits::FILE_BYTES;
}

pub struct Notes {
    document: usize,
    /// Where the manifest is in its document, if that is a `List`.
    prefix: Steps,
    budget: Budget,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// For each map that was opened, the keys asked for, present or not.
    asked: HashMap<Steps, BTreeSet<String>>,
    skipped: HashSet<Steps>,
    pods: HashSet<Steps>,
    /// By place and message, as a template may be read once for each of many tasks.
    remarks: IndexMap<(Steps, String), (Severity, bool)>,
    has_errors: bool,
    is_too_large: bool,
    is_secret: bool,
}

impl Notes {
    pub fn new(document: usize, prefix: Steps, budget: &Budget) -> Self {
        Self { document, prefix, budget: budget.clone(), state: RefCell::default() }
    }

    pub fn for_item(&self, position: usize) -> Self {
        let prefix = [self.prefix.clone(), vec!["items".into(), position.to_string()]].concat();
        Self::new(self.document, prefix, &self.budget)
    }

    /// For reading some other manifest on this one's behalf.
    pub fn aside(&self) -> Self {
        Self::new(self.document, Vec::new(), &self.budget)
    }

    pub fn document(&self) -> usize {
        self.document
    }

    pub fn has_errors(&self) -> bool {
        self.state.borrow().has_errors
    }

    /// From here on, no remark quotes a value of the wrong type.
    pub fn keep_secret(&self) {
        self.state.borrow_mut().is_secret = true;
    }

    pub(super) fn is_secret(&self) -> bool {
        self.state.borrow().is_secret
    }

    pub fn forget_blockers(&self) {
        self.state.borrow_mut().remarks.retain(|_, (severity, _)| *severity != Severity::Blocker);
    }

    pub(super) fn ask(&self, map: &[String], key: &str) {
        let asked = &mut self.state.borrow_mut().asked;
        match asked.get_mut(map) {
            Some(keys) => _ = keys.insert(key.into()),
            None => _ = asked.insert(map.to_vec(), BTreeSet::from([key.into()])),
        }
    }

    pub(super) fn skip(&self, path: &[String]) {
        self.state.borrow_mut().skipped.insert(path.to_vec());
    }

    pub(super) fn mark_as_pod(&self, path: &[String]) {
        self.state.borrow_mut().pods.insert(path.to_vec());
    }

    pub(super) fn remark(&self, path: &[String], severity: Severity, off: bool, message: String) {
        let mut state = self.state.borrow_mut();
        state.has_errors |= severity == Severity::Error;
        state.remarks.insert((path.to_vec(), message), (severity, off));
    }

    pub(super) fn afford(&self, path: &[String], bytes: usize) -> Option<()> {
        let total = self.budget.0.get().saturating_add(bytes);
        let was_too_large = self.state.borrow().is_too_large;
        if total <= Budget::BYTES && !was_too_large {
            self.budget.0.set(total);
            return Some(());
        }
        if !was_too_large {
            self.state.borrow_mut().is_too_large = true;
            let message = format!("the file would grow past {} MiB here", Budget::BYTES >> 20);
            self.remark(path, Severity::Error, false, message);
        }
        None
    }

    /// All remarks, with a warning for each field of `manifest` that nothing has read.
    pub fn conclude(&self, manifest: &Value) -> Vec<Remark> {
        let mut state = self.state.take();
        state.warn_of_unread(manifest, &mut Vec::new(), false);
        let mut distinct = IndexMap::new();
        for ((path, message), weight) in state.remarks {
            let (path, is_below_fault) = nearest(manifest, path);
            if !is_below_fault {
                distinct.insert((path, message), weight);
            }
        }
        distinct.into_iter().map(|((path, message), it)| self.place(path, message, it)).collect()
    }

    pub(super) fn place(&self, path: Steps, message: String, weight: (Severity, bool)) -> Remark {
        let (path, (severity, only_off_cluster)) =
            (Path([self.prefix.clone(), path].concat()), weight);
        Remark { document: self.document, path, severity, only_off_cluster, message }
    }
}

impl State {
    fn warn_of_unread(&mut self, value: &Value, path: &mut Steps, in_pod: bool) {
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

    fn warn(&mut self, path: &Steps, only_off_cluster: bool, message: String) {
        self.remarks.insert((path.clone(), message), (Severity::Warning, only_off_cluster));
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
fn nearest(mut value: &Value, mut path: Steps) -> (Steps, bool) {
    for (depth, step) in path.iter().enumerate() {
        let (next, kept) = match (value, step.parse::<usize>()) {
            (Value::Object(map), _) => (map.get(step), depth + 1),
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
