//! Reads plain values from a tree. A bad one is reported and left out, and reading goes on.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
    str::FromStr,
};

use ganger_spec::{BadValue, Condition, Problem};
use smol_str::{SmolStr, ToSmolStr};

use crate::{
    rejection::Faults,
    tree::{Entry, Node, Value},
};

pub struct Reader<'a> {
    faults: &'a mut Faults,
    path: Vec<SmolStr>,
    /// The tasks and job fields that were not read in full, by the start of their paths.
    damaged: HashSet<Vec<SmolStr>>,
}

impl<'a> Reader<'a> {
    pub fn new(faults: &'a mut Faults) -> Self {
        Self { faults, path: Vec::new(), damaged: HashSet::new() }
    }

    /// Returns `None`, to stand for the value that could not be read.
    pub fn report<T>(&mut self, at: usize, message: impl Into<String>) -> Option<T> {
        self.complain(at, message);
        None
    }

    pub fn complain(&mut self, at: usize, message: impl Into<String>) {
        self.faults.add(at, &self.path, message);
        self.damaged.insert(self.path.iter().take(2).cloned().collect());
    }

    pub fn expected<T>(&mut self, what: &str, node: &Node) -> Option<T> {
        self.report(node.at, format!("expected {what}, found {}", node.description()))
    }

    /// Whether the task being read, or at the top anything at all, has had a fault.
    pub fn has_complained(&self) -> bool {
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

    pub fn within<T>(&mut self, key: SmolStr, read: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(key);
        let value = read(self);
        self.path.pop();
        value
    }

    /// Visits the entries of a map; `what` describes the map if this is none.
    pub fn entries(&mut self, node: &Node, what: &str, mut visit: impl FnMut(&mut Self, &Entry)) {
        let entries = match &node.value {
            Value::Map(entries) => Some(entries),
            _ => self.expected(what, node),
        };
        for entry in entries.into_iter().flat_map(|entries| entries.iter()) {
            if self.faults.is_full() {
                break;
            }
            self.within(entry.key.clone(), |reader| visit(reader, entry));
        }
    }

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
            if self.faults.is_full() {
                break;
            }
            values.extend(self.within(index.to_smolstr(), |reader| read(reader, item)));
        }
        Some(values)
    }

    pub fn text(&mut self, node: &Node) -> Option<String> {
        node.text().map(str::to_owned).or_else(|| {
            let found = node.description();
            self.report(node.at, format!("expected text, found {found}; quote it to make it text"))
        })
    }

    pub fn parsed<T: FromStr<Err = BadValue>>(&mut self, node: &Node) -> Option<T> {
        match node.text() {
            Some(text) => self.parse(node.at, text),
            None => self.expected("a single value", node),
        }
    }

    pub fn parse<T: FromStr<Err = BadValue>>(&mut self, at: usize, text: &str) -> Option<T> {
        text.parse().map_or_else(|BadValue(message)| self.report(at, message), Some)
    }

    pub fn quantity<T: FromStr<Err = BadValue>>(&mut self, node: &Node) -> Option<T> {
        match node.text() {
            Some(text) => self.parse(node.at, &without_exponent(text)),
            None => self.expected("a quantity", node),
        }
    }

    pub fn count(&mut self, node: &Node) -> Option<u32> {
        self.number_between(node, 0, u32::MAX)
    }

    /// Also takes `10_000`, and the `4.0` or `1e3` that programs write for a whole number. The
    /// bounds are those of `T`, and serve only to explain a refusal.
    pub fn number_between<T: FromStr + Display>(
        &mut self,
        node: &Node,
        least: impl Display,
        most: T,
    ) -> Option<T> {
        let text = without_exponent(node.text().unwrap_or_default().trim());
        let number = text.strip_suffix(".0").unwrap_or(&text).replace('_', "").parse().ok();
        number.or_else(|| self.expected(&format!("a whole number from {least} to {most}"), node))
    }

    pub fn flag(&mut self, node: &Node) -> Option<bool> {
        node.text().and_then(flag).or_else(|| self.expected("`true` or `false`", node))
    }

    pub fn choice<T: Copy>(&mut self, node: &Node, choices: &[(&str, T)]) -> Option<T> {
        let text = node.text().unwrap_or_default();
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        chosen.map(|(_, value)| *value).or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| format!("`{word}`")).collect();
            self.expected(&words.join(" or "), node)
        })
    }

    /// A map of texts, or a list of `NAME=value`.
    pub fn pairs(&mut self, node: &Node) -> BTreeMap<String, String> {
        let mut pairs = BTreeMap::new();
        if let Value::List(_) = node.value {
            self.list(node, |reader, item| {
                let Some((name, value)) = item.text().and_then(|text| text.split_once('=')) else {
                    return reader.expected("`NAME=value`", item);
                };
                match pairs.insert(name.to_owned(), value.to_owned()) {
                    Some(_) => reader.report(item.at, format!("`{name}` is given twice")),
                    None => Some(()),
                }
            });
        } else {
            self.entries(node, "a map, or a list of `NAME=value`", |reader, entry| {
                pairs.extend(reader.text(&entry.node).map(|text| (entry.key.to_string(), text)));
            });
        }
        pairs
    }

    /// A name, a map from names to conditions, or a list of either.
    pub fn conditions<K>(&mut self, node: &Node) -> BTreeMap<K, Condition>
    where
        K: FromStr<Err = BadValue> + Ord,
    {
        let mut conditions = BTreeMap::new();
        let mut add = |reader: &mut Self, at, name: &str, condition| {
            let earlier = reader.parse(at, name).and_then(|key| conditions.insert(key, condition));
            if earlier.is_some_and(|earlier| earlier != condition) {
                reader.complain(at, format!("`{name}` is given two conditions"));
            }
        };
        for item in node.one_or_many() {
            match item.text() {
                Some(name) => add(self, item.at, name, Condition::Succeeded),
                None => self.entries(item, "a name or a map", |reader, entry| {
                    if let Some(condition) = reader.parsed(&entry.node) {
                        add(reader, entry.at, &entry.key, condition);
                    }
                }),
            }
        }
        conditions
    }
}

/// Writes `5E-01` as `0.5`, and leaves any other text alone.
fn without_exponent(text: &str) -> String {
    let number = text.parse().ok().filter(|n: &f64| n.is_finite() && text.contains(['e', 'E']));
    number.map_or_else(|| text.to_owned(), |number| number.to_string())
}

pub fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
