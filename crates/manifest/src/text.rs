//! Text with references in it, and Kubernetes' `$(VAR)`.

use ganger_spec::{Command, Reference, limits};
use serde_json::Value;

/// One run of a [`Text`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Literal(String),
    /// A Secret's value, in which nothing is taken for a host name or for a mount's path.
    Secret(String),
    Reference(Reference),
}

/// Text in which literals, Secrets' values and references are kept apart, so that each is escaped
/// once and only when it is written. No two literals are neighbours, and none is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Text {
    pieces: Vec<Piece>,
    size: usize,
}

impl Text {
    /// Reads text as [`Reference::replace`] does.
    pub fn parse(written: &str) -> Self {
        let mut text = Self::default();
        Reference::scan(written, |piece, reference| match reference {
            Some(reference) => text.push(reference),
            None => text.push_str(piece),
        });
        text
    }

    pub fn secret(value: &str) -> Self {
        Self { pieces: vec![Piece::Secret(value.into())], size: value.len() }
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// Roughly how long the text is, in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn push_str(&mut self, literal: &str) {
        self.size += literal.len();
        match self.pieces.last_mut() {
            Some(Piece::Literal(last)) => last.push_str(literal),
            _ if literal.is_empty() => {}
            _ => self.pieces.push(Piece::Literal(literal.into())),
        }
    }

    pub fn push(&mut self, reference: Reference) {
        self.size += reference.to_string().len();
        self.pieces.push(Piece::Reference(reference));
    }

    fn push_piece(&mut self, piece: &Piece) {
        match piece {
            Piece::Literal(literal) => self.push_str(literal),
            Piece::Reference(reference) => self.push(reference.clone()),
            Piece::Secret(value) => {
                self.size += value.len();
                self.pieces.push(piece.clone());
            }
        }
    }

    /// Copies the references and secrets, and has `edit` write what stands for each literal.
    pub fn rewrite(&self, mut edit: impl FnMut(&str, &mut Self)) -> Self {
        let mut text = Self::default();
        for piece in &self.pieces {
            match piece {
                Piece::Literal(literal) => edit(literal, &mut text),
                _ => text.push_piece(piece),
            }
        }
        text
    }

    /// A copy in which an alias that has become a part of a longer name is plain text again.
    pub fn with_whole_names(&self, is_in_name: fn(char) -> bool) -> Self {
        let mut text = Self::default();
        for (position, piece) in self.pieces.iter().enumerate() {
            let is_joined = matches!(text.pieces.last(), Some(Piece::Literal(before)) if before.ends_with(is_in_name))
                || matches!(self.pieces.get(position + 1), Some(Piece::Literal(after)) if after.starts_with(is_in_name));
            match piece {
                Piece::Reference(Reference::Alias(name)) if is_joined => text.push_str(name),
                _ => text.push_piece(piece),
            }
        }
        text
    }

    /// Writes the text as a part of a path, in which a host's name is only text. `None` if it has a
    /// reference that no path can hold.
    pub fn to_path(&self) -> Option<String> {
        let mut text = Self::default();
        for piece in &self.pieces {
            match piece {
                Piece::Literal(part)
                | Piece::Secret(part)
                | Piece::Reference(Reference::Alias(part)) => {
                    text.push_str(part);
                }
                Piece::Reference(reference) if reference.needs_engine() => return None,
                Piece::Reference(reference) => text.push(reference.clone()),
            }
        }
        Some(text.to_value())
    }

    fn append(&mut self, other: &Self) {
        for piece in &other.pieces {
            self.push_piece(piece);
        }
    }

    /// Replaces `$(NAME)` and `$$` as the kubelet does. `None` if no program could be given it.
    pub fn expand<'v>(&self, lookup: impl Fn(&str) -> Option<&'v Self>) -> Option<Self> {
        let fits = |text: &Self| text.size <= limits::ARGUMENT_BYTES;
        if !fits(self) {
            return None;
        }
        let expanded = self.rewrite(|mut rest, text| {
            while fits(text)
                && let Some((before, after)) = rest.split_once('$')
            {
                text.push_str(before);
                let variable = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
                match variable.map(|(name, _)| (name, lookup(name))) {
                    Some((_, Some(value))) => text.append(value),
                    Some((name, None)) => text.push_str(&format!("$({name})")),
                    None => text.push_str("$"),
                }
                rest = variable.map_or(after.strip_prefix('$').unwrap_or(after), |(_, tail)| tail);
            }
            text.push_str(rest);
        });
        fits(&expanded).then_some(expanded)
    }

    /// Writes the text for a variable's value, a file or a host name.
    pub fn to_value(&self) -> String {
        self.written(Reference::escape)
    }

    /// Writes the text for a word of `run` or `args`, where every `$(` is special.
    pub fn to_word(&self) -> String {
        self.written(Command::escape)
    }

    fn written(&self, escape: impl Fn(&str) -> String) -> String {
        // Neighbouring texts are escaped as one, since a `$(` may span two.
        let mut written = String::new();
        let mut text = String::new();
        let mut refer = |text: &mut String, reference: &Reference| {
            // A `$` just before a reference would escape it.
            let kept = text.trim_end_matches('$');
            written.push_str(&escape(kept));
            written.push_str(&Reference::Dollar.to_string().repeat(text.len() - kept.len()));
            written.push_str(&reference.to_string());
            text.clear();
        };
        for piece in &self.pieces {
            match piece {
                Piece::Literal(literal) => text.push_str(literal),
                Piece::Reference(reference) => refer(&mut text, reference),
                Piece::Secret(value) => {
                    for (position, part) in value.split('/').enumerate() {
                        if position > 0 {
                            refer(&mut text, &Reference::Slash);
                        }
                        text.push_str(part);
                    }
                }
            }
        }
        written + &escape(&text)
    }
}

/// Undoes escapes and leaves references out, for a field in which no engine replaces them.
pub fn plain(text: &str) -> String {
    Reference::replace(text, |_| Some(String::new()))
}

/// A copy in which none of the user's text can pass for a reference.
pub fn escaped(value: &Value) -> Value {
    match value {
        Value::String(text) => Reference::escape(text).into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), escaped(value))).collect()
        }
        other => other.clone(),
    }
}

/// The memory that an entry of a map takes beyond its text.
pub const ENTRY_BYTES: usize = 128;

/// About how much memory a copy of the value takes.
pub fn memory_size(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(memory_size).sum(),
            Value::Object(map) => {
                map.iter().map(|(key, value)| key.len() + memory_size(value)).sum::<usize>() + 600
            }
            _ => 0,
        }
}
