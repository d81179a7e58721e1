//! A document as texts, lists and maps that remember where they were written.

use std::rc::Rc;

use smol_str::SmolStr;

/// A value and where it was written. A node is cheap to clone, so an alias shares what its anchor
/// holds.
#[derive(Debug, Clone)]
pub struct Node {
    /// A byte offset in the text.
    pub at: usize,
    pub value: Value,
}

/// What a node holds. Every scalar is text, since only the field that reads `3.10` knows what it
/// means.
#[derive(Debug, Clone)]
pub enum Value {
    /// A scalar as it was typed. `bare` means neither quoted nor tagged as a string.
    Text {
        text: SmolStr,
        bare: bool,
    },
    List(Rc<[Node]>),
    /// A map, with merge keys resolved and each key once.
    Map(Rc<[Entry]>),
}

/// A key of a map, with its value.
#[derive(Debug, Clone)]
pub struct Entry {
    pub key: SmolStr,
    /// The byte offset of the key.
    pub at: usize,
    pub node: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Text { text, bare: true }
            if matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL"))
    }

    /// A list's items; anything else is a list of one.
    pub fn one_or_many(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The value at `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.node)
    }

    /// The text at `key`, if this is a map that has text there.
    pub fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    /// The entries of a map, and none for anything else.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// What this is, for a message that expected something else.
    pub fn description(&self) -> String {
        match &self.value {
            Value::Text { text, .. } if text.is_empty() => "nothing".to_owned(),
            Value::Text { text, .. } => format!("{text:?}"),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        }
    }

    /// The offset of the field at `path`, or of as much of the path as was written.
    pub fn locate(&self, path: &[SmolStr]) -> usize {
        let mut at = self.at;
        let mut node = self;
        for key in path {
            let named = || node.one_or_many().iter().find_map(|item| item.child(key));
            let Some((child_at, child)) = node.item(key).or_else(named) else { break };
            at = child_at;
            node = child;
        }
        at
    }

    /// Finds the item of a list whose position is `key`.
    fn item(&self, key: &str) -> Option<(usize, &Node)> {
        let Value::List(items) = &self.value else { return None };
        items.get(key.parse::<usize>().ok()?).map(|item| (item.at, item))
    }

    /// Finds `key` in a map, and in the short forms `KEY` and `KEY=value`.
    fn child(&self, key: &str) -> Option<(usize, &Node)> {
        match self.text() {
            Some(text) => (text.split('=').next() == Some(key)).then_some((self.at, self)),
            None => self.entry(key).map(|entry| (entry.at, &entry.node)),
        }
    }
}
