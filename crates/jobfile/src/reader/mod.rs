//! Reads a tree as the types of the model. A bad value is reported and left out, and reading goes
//! on.

mod deserializer;
mod field_names;
mod form;
mod level;
mod scalar;

use std::{collections::HashSet, str::FromStr};

use ganger_spec::{BadValue, Problem};
use serde::de::DeserializeOwned;
use smol_str::{SmolStr, ToSmolStr};

pub use self::{
    form::Form,
    level::{Level, NOT_IN_FILES, is_common},
    scalar::{flag, whole_number},
};
use crate::{
    rejection::Faults,
    sheet::Sheets,
    yaml::{Entry, Node, Value},
};

/// Reads one document, and knows the path of the field that it is in.
///
/// A method that returns `None` has reported why, at that path. What was read is therefore whole
/// only if no fault was added.
pub struct Reader<'a> {
    faults: &'a mut Faults,
    path: Vec<SmolStr>,
    /// The tasks and job fields that were not read in full, by the start of their paths.
    damaged: HashSet<Vec<SmolStr>>,
    pub sheets: Sheets,
}

impl<'a> Reader<'a> {
    pub fn new(faults: &'a mut Faults) -> Self {
        Self { faults, path: Vec::new(), damaged: HashSet::new(), sheets: Sheets::default() }
    }

    /// Whether so much is wrong that reading should stop.
    pub fn is_full(&self) -> bool {
        self.faults.is_full()
    }

    /// Reports a problem with the current field.
    pub fn report(&mut self, at: usize, message: impl Into<String>) {
        self.faults.add(at, &self.path, message);
        self.damaged.insert(self.path.iter().take(2).cloned().collect());
    }

    /// Reports a problem, and returns `None` for the value that could not be read.
    pub fn refuse<T>(&mut self, at: usize, message: impl Into<String>) -> Option<T> {
        self.report(at, message);
        None
    }

    /// Reports a problem with a key of the current map.
    pub fn refuse_key(&mut self, entry: &Entry, message: impl Into<String>) {
        self.within(entry.key.clone(), |reader| reader.report(entry.at, message));
    }

    pub fn expected<T>(&mut self, what: &str, node: &Node) -> Option<T> {
        self.refuse(node.at, format!("expected {what}, found {}", node.description()))
    }

    /// Whether the task being read, or at the top anything at all, has had a problem.
    pub fn has_reported(&self) -> bool {
        self.damaged.contains(&self.path) || (self.path.is_empty() && !self.damaged.is_empty())
    }

    /// Adds what validation found, less what may only echo a value that was left out.
    pub fn add_problems(&mut self, document: &Node, problems: Vec<Problem>) {
        for Problem { path, message } in problems {
            let path: Vec<_> = path.0.into_iter().map(SmolStr::from).collect();
            let related = |part: &Vec<_>| path.starts_with(part) || part.starts_with(&path);
            if !self.damaged.iter().any(related) {
                self.faults.add(document.locate(&path), &path, message);
            }
        }
    }

    /// Reports an error from the value that starts at `start`.
    fn add_error(&mut self, start: usize, error: deserializer::Error) {
        let depth = self.path.len();
        self.path.extend(error.path.into_iter().rev());
        self.report(error.at.unwrap_or(start), error.message);
        self.path.truncate(depth);
    }

    pub fn within<T>(&mut self, key: SmolStr, read: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(key);
        let value = read(self);
        self.path.pop();
        value
    }

    /// The entries of a map. `what` describes the map, for a node that is none.
    pub fn map<'n>(&mut self, node: &'n Node, what: &str) -> &'n [Entry] {
        match &node.value {
            Value::Map(entries) => entries,
            _ => self.expected(what, node).unwrap_or_default(),
        }
    }

    /// Visits each entry of a [`map`](Self::map), within its key.
    pub fn entries(&mut self, node: &Node, what: &str, mut visit: impl FnMut(&mut Self, &Entry)) {
        for entry in self.map(node, what) {
            if self.is_full() {
                break;
            }
            self.within(entry.key.clone(), |reader| visit(reader, entry));
        }
    }

    /// The items of a list that `read` can read.
    pub fn list<T>(
        &mut self,
        node: &Node,
        mut read: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> Option<Vec<T>> {
        let Value::List(items) = &node.value else {
            return self.expected("a list, such as `[a, b]`", node);
        };
        let mut values = Vec::with_capacity(items.len());
        for (index, item) in items.iter().enumerate() {
            if self.is_full() {
                break;
            }
            if let Some(value) = self.within(index.to_smolstr(), |reader| read(reader, item)) {
                values.push(value);
            }
        }
        Some(values)
    }

    /// Reads any type by its `Deserialize`, and reports the first mistake in it.
    pub fn typed<T: DeserializeOwned>(&mut self, node: &Node) -> Option<T> {
        T::deserialize(node).map_err(|error| self.add_error(node.at, error)).ok()
    }

    /// Reads a type that holds JSON, whose scalars mean what they do to Kubernetes.
    pub fn through_json<T: DeserializeOwned>(&mut self, node: &Node) -> Option<T> {
        let typed = serde_json::from_value(node.to_json());
        typed.map_err(|error| self.report(node.at, error.to_string())).ok()
    }

    /// Reads a scalar as it was typed, even one that YAML takes for null.
    pub fn text(&mut self, node: &Node) -> Option<String> {
        self.typed(node)
    }

    /// Reads a scalar by its type's `FromStr`.
    pub fn parsed<T: FromStr<Err = BadValue>>(&mut self, node: &Node) -> Option<T> {
        match node.text() {
            Some(text) => self.parse(node.at, text),
            None => self.expected("a single value", node),
        }
    }

    pub fn parse<T: FromStr<Err = BadValue>>(&mut self, at: usize, text: &str) -> Option<T> {
        text.parse().map_err(|BadValue(message)| self.report(at, message)).ok()
    }

    /// Reads an amount or a size, which a program may have written with an exponent.
    pub fn quantity<T: FromStr<Err = BadValue>>(&mut self, node: &Node) -> Option<T> {
        match node.text() {
            Some(text) => self.parse(node.at, &scalar::without_exponent(text)),
            None => self.expected("a quantity", node),
        }
    }
}
