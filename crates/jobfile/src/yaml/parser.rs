//! Builds trees from YAML or JSON. Aliases are charged as if written out, but never copied.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use smol_str::{SmolStr, ToSmolStr};

use super::{Entry, Node, Value};
use crate::{limits, rejection::Faults};

const MERGE_KEY: &str = "<<";

/// Reads the documents of one or more files, one at a time.
///
/// Size and nesting are counted as if every alias were written out, so whatever walks a tree that
/// this returns does a bounded amount of work, however small the file.
pub struct Documents<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Node, Cost)>,
    /// The cost of all that has been read, but for `depth`, which is that of the node being built.
    spent: Cost,
    most_values: usize,
    path: Vec<SmolStr>,
    read_to: usize,
    top_keys: Vec<SmolStr>,
}

/// A key of a map, before its value is read.
struct Key {
    text: SmolStr,
    at: usize,
    /// Whether it is a bare `<<`.
    merges: bool,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A fault after which the rest of the file cannot be read.
struct Fatal {
    at: usize,
    message: String,
}

impl<'a> Documents<'a> {
    pub fn new(text: &'a str) -> Self {
        let parser = Parser::new_from_str(text);
        let most_values = limits::VALUES.min(limits::VALUES_BEYOND_SIZE + text.len());
        Self {
            parser,
            anchors: HashMap::new(),
            spent: Cost::default(),
            most_values,
            path: Vec::new(),
            read_to: 0,
            top_keys: Vec::new(),
        }
    }

    /// Goes on to another file. What aliases may grow to is bounded for all files together.
    pub fn turn_to(&mut self, text: &'a str) {
        self.parser = Parser::new_from_str(text);
        self.most_values = limits::VALUES.min(self.most_values + text.len());
        self.path.clear();
        self.read_to = 0;
        self.top_keys.clear();
    }

    /// The offset at which the last document ended.
    pub fn read_to(&self) -> usize {
        self.read_to
    }

    /// The keys at the top of the last document, as far as it could be read.
    pub fn top_keys(&self) -> &[SmolStr] {
        &self.top_keys
    }

    /// The next document that is not empty; `None` at the end, or after a fatal fault.
    pub fn next(&mut self, faults: &mut Faults) -> Option<Node> {
        self.document(faults).unwrap_or_else(|fatal| {
            faults.add(fatal.at, &self.path, fatal.message);
            None
        })
    }

    fn document(&mut self, faults: &mut Faults) -> Result<Option<Node>, Fatal> {
        self.top_keys.clear();
        while let Some(event) = self.parser.next_event() {
            if matches!(event?.0, Event::DocumentStart { .. }) {
                self.anchors.clear();
                if let Some(root) = self.node(faults)?.filter(|root| !root.is_null()) {
                    return Ok(Some(root));
                }
            }
        }
        Ok(None)
    }

    /// The next node, or `None` at the end of the list or map that holds it.
    fn node(&mut self, faults: &mut Faults) -> Result<Option<Node>, Fatal> {
        let Some((event, span)) = self.parser.next_event().transpose()? else { return Ok(None) };
        let at = offset(&span.start);
        self.read_to = offset(&span.end);
        if event.tag().is_some_and(|tag| !is_harmless(tag)) {
            let message = "a leading `!` is a YAML tag, which has no meaning here; quote the value";
            faults.add(span.tag_start.as_ref().map_or(at, offset), &self.path, message);
        }
        let before = self.spent;
        self.spent.depth = 0;
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.charge(at, Cost { values: 1, bytes: value.len(), depth: 0 })?;
                let is_string = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let bare = matches!(style, ScalarStyle::Plain { .. }) && !is_string;
                // The parser spells a missing value `~`, which is not what was typed.
                let missing = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                Value::Text { text: if missing { SmolStr::default() } else { value.into() }, bare }
            }
            Event::Alias { anchor_id, .. } => self.alias(at, anchor_id)?,
            Event::SequenceStart { .. } => self.list(at, faults)?,
            Event::MappingStart { .. } => self.map(at, faults)?,
            _ => {
                self.spent.depth = before.depth;
                return Ok(None);
            }
        };
        let node = Node { at, value };
        if let Some(anchor) = anchor {
            let cost = Cost {
                values: self.spent.values - before.values,
                bytes: self.spent.bytes - before.bytes,
                depth: self.spent.depth - self.path.len(),
            };
            self.anchors.insert(anchor, (node.clone(), cost));
        }
        self.spent.depth = self.spent.depth.max(before.depth);
        Ok(Some(node))
    }

    fn alias(&mut self, at: usize, anchor: usize) -> Result<Value, Fatal> {
        let Some((node, cost)) = self.anchors.get(&anchor).cloned() else {
            return Err(Fatal { at, message: "an alias cannot be inside its own anchor".into() });
        };
        self.charge(at, cost)?;
        Ok(node.value)
    }

    fn list(&mut self, at: usize, faults: &mut Faults) -> Result<Value, Fatal> {
        self.charge(at, Cost { values: 1, bytes: 0, depth: 1 })?;
        let mut items = Vec::new();
        while let Some(item) = self.child(items.len().to_smolstr(), faults)? {
            items.push(item);
        }
        Ok(Value::List(items.into()))
    }

    fn map(&mut self, at: usize, faults: &mut Faults) -> Result<Value, Fatal> {
        self.charge(at, Cost { values: 1, bytes: 0, depth: 1 })?;
        let mut written = Vec::new();
        let mut keys = HashSet::new();
        while let Some(Key { text: key, at, merges }) = self.key(faults)? {
            if self.path.is_empty() {
                self.top_keys.push(key.clone());
            }
            let Some(node) = self.child(key.clone(), faults)? else { break };
            if merges || keys.insert(key.clone()) {
                written.push((Entry { key, at, node }, merges));
            } else {
                let message = format!("`{key}` is given twice");
                faults.add(at, &[&self.path[..], &[key]].concat(), message);
            }
        }
        // Merged entries take the place of their `<<`, and yield to any key already seen.
        let mut entries = Vec::with_capacity(written.len());
        for (entry, merges) in written {
            if !merges {
                entries.push(entry);
                continue;
            }
            for source in entry.node.one_or_many() {
                let Value::Map(merged) = &source.value else {
                    faults.add(source.at, &self.path, "`<<` merges a map, or a list of maps");
                    continue;
                };
                entries.extend(merged.iter().filter(|new| keys.insert(new.key.clone())).cloned());
            }
        }
        Ok(Value::Map(entries.into()))
    }

    fn key(&mut self, faults: &mut Faults) -> Result<Option<Key>, Fatal> {
        let not_text = |at| Fatal {
            at,
            message: "a key must be text; quote a value that starts with `{` or `[`".into(),
        };
        // Nesting in keys does not lengthen the path, so it is refused before it is entered.
        if let Some(Ok((Event::SequenceStart { .. } | Event::MappingStart { .. }, span))) =
            self.parser.peek()
        {
            return Err(not_text(offset(&span.start)));
        }
        match self.node(faults)? {
            Some(Node { at, value: Value::Text { text, bare } }) => {
                Ok(Some(Key { merges: bare && text == MERGE_KEY, text, at }))
            }
            Some(alias) => Err(not_text(alias.at)),
            None => Ok(None),
        }
    }

    /// Reads the node under `key`. The path is kept after a fatal fault, to name the field.
    fn child(&mut self, key: SmolStr, faults: &mut Faults) -> Result<Option<Node>, Fatal> {
        self.path.push(key);
        let node = self.node(faults)?;
        self.path.pop();
        Ok(node)
    }

    fn charge(&mut self, at: usize, cost: Cost) -> Result<(), Fatal> {
        self.spent.values += cost.values;
        self.spent.bytes += cost.bytes;
        self.spent.depth = self.path.len() + cost.depth;
        let over =
            |limit| format!("with its aliases written out, the file is over the limit of {limit}");
        let message = if self.spent.depth > limits::NESTING {
            too_deep()
        } else if self.spent.values > self.most_values {
            over(format!("{} values for a file of its size", self.most_values))
        } else if self.spent.bytes > limits::BYTES {
            over(format!("{} MiB", limits::BYTES >> 20))
        } else {
            return Ok(());
        };
        Err(Fatal { at, message })
    }
}

fn offset(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(marker.index())
}

/// Ignoring any other tag would change the meaning: `run: ! test -f x` would lose its `!`.
fn is_harmless(tag: &Tag) -> bool {
    matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null" | "seq" | "map"))
}

fn too_deep() -> String {
    format!("lists and maps are nested deeper than the limit of {}", limits::NESTING)
}

impl From<ScanError> for Fatal {
    fn from(error: ScanError) -> Self {
        let at = offset(error.marker());
        let advice = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return Self { at, message: too_deep() },
            // The parser would quote the character, which may be the start of a password.
            ErrorKind::UnexpectedCharacter { .. } => {
                let message = "invalid YAML: unexpected character; quote the value".into();
                return Self { at, message };
            }
            ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => {
                "; check the indentation, and quote a value that has `: ` in it"
            }
            ErrorKind::ExpectedBlockMappingKey | ErrorKind::InvalidTrailingDoubleQuotedScalar => {
                "; check the indentation, and put `|` and a new line before a command that \
                 starts with a quote or a bracket"
            }
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar => "; indent with spaces",
            ErrorKind::UnknownAnchor => "; quote a value that starts with `*`",
            ErrorKind::UnknownQuotedScalarEscape => "; single quotes keep a `\\` as it is",
            _ => "",
        };
        Self { at, message: format!("invalid YAML: {}{advice}", error.info()) }
    }
}
