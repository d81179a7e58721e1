//! What is wrong with a file, and how that is shown.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;
use smol_str::SmolStr;

use crate::{limits, secrecy};

/// Why a file was refused. It displays as one `error:` block for each problem.
#[derive(Debug, Clone, Serialize)]
pub struct Rejection {
    /// In the order of the file: at least one, and at most [`limits::PROBLEMS`].
    pub problems: Vec<Located>,
}

/// One problem. Its texts are of bounded length and safe to show on a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Located {
    pub file: String,
    /// From 1; 0 for a problem with the file as a whole.
    pub line: usize,
    /// In characters from 1; 0 for a problem with the file as a whole.
    pub column: usize,
    /// Such as `tasks.train.retries`; empty outside any field.
    pub field: String,
    pub message: String,
    #[serde(skip)]
    excerpt: Option<Excerpt>,
}

impl Rejection {
    pub(crate) fn of_file(file: &str, message: &str) -> Self {
        let (file, field, message) = (defused(file), String::new(), defused(message));
        Self { problems: vec![Located { file, line: 0, column: 0, field, message, excerpt: None }] }
    }
}

impl std::error::Error for Rejection {}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let blocks: Vec<_> = self.problems.iter().map(Located::render).collect();
        f.write_str(&blocks.join("\n"))?;
        if blocks.len() == limits::PROBLEMS {
            write!(f, "\nnote: stopped after {} problems; there may be more", blocks.len())?;
        }
        Ok(())
    }
}

impl fmt::Display for Located {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        if self.line > 0 {
            write!(f, ":{}:{}", self.line, self.column)?;
        }
        if !self.field.is_empty() {
            write!(f, ": {}", self.field)?;
        }
        write!(f, ": {}", self.message)
    }
}

impl Located {
    fn render(&self) -> String {
        let snippet = self.excerpt.as_ref().map(|Excerpt { text, word }| {
            let underline = AnnotationKind::Primary.span(word.clone());
            Snippet::source(text).line_start(self.line).annotation(underline)
        });
        let title = Level::ERROR.primary_title(self.to_string());
        Renderer::plain().render(&[Group::with_title(title).elements(snippet)])
    }
}

/// The part of a line around a problem.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Excerpt {
    text: String,
    word: std::ops::Range<usize>,
}

impl Excerpt {
    /// The characters kept on each side of the problem.
    const REACH: usize = 60;

    fn new(before: &str, after: &str) -> Self {
        let mut text = defused(&keep_end(before, Self::REACH));
        let after = defused(&keep_start(after, Self::REACH));
        let word = after.split([' ', ':', ',', ']', '}']).next().unwrap_or_default();
        let word = text.len()..text.len() + word.len();
        text.push_str(&after);
        Self { text, word }
    }
}

/// The problems found so far, by byte offset in the text.
pub(crate) struct Faults {
    found: Vec<Fault>,
    room: usize,
}

impl Default for Faults {
    fn default() -> Self {
        Self::with_room(limits::PROBLEMS)
    }
}

struct Fault {
    at: usize,
    path: Vec<SmolStr>,
    message: String,
}

impl Fault {
    fn hide_stray_values(&mut self) {
        let keys = self.path.iter().take_while(|step| secrecy::is_key(step)).count();
        for stray in self.path.drain(keys..) {
            self.message = self.message.replace(&format!("`{stray}`"), "a key");
        }
    }
}

impl Faults {
    pub fn with_room(room: usize) -> Self {
        Self { found: Vec::new(), room }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= self.room
    }

    /// A slip under an anchor is kept once, however many aliases lead to it.
    pub fn add(&mut self, at: usize, path: &[SmolStr], message: impl Into<String>) {
        let message = message.into();
        let repeated = self.found.iter().any(|fault| fault.at == at && fault.message == message);
        if !repeated && !self.is_full() {
            self.found.push(Fault { at, path: path.to_vec(), message });
        }
    }

    pub fn into_rejection(mut self, file: &str, text: &str) -> Rejection {
        self.found.sort_by_key(|fault| fault.at);
        let locate = |mut fault: Fault| {
            // The end of the file is shown as the end of its last line.
            let at = fault.at.min(text.trim_end_matches('\n').len());
            let (before, after) = text.split_at(text.floor_char_boundary(at));
            let line_start = before.rsplit('\n').next().unwrap_or_default();
            let line_end = after.lines().next().unwrap_or_default();
            let advice = advice_on(&format!("{line_start}{line_end}"));
            let is_secret = secrecy::is_in_secret(text, at);
            if is_secret {
                fault.hide_stray_values();
            }
            Located {
                file: defused(file),
                line: before.matches('\n').count() + 1,
                column: line_start.chars().count() + 1,
                field: defused(&abridged(&fault.path.join("."))),
                message: defused(&abridged(&fault.message)) + advice,
                excerpt: (!is_secret).then(|| Excerpt::new(line_start, line_end)),
            }
        };
        Rejection { problems: self.found.into_iter().map(locate).collect() }
    }
}

/// Names what pasting from a web page leaves behind, which the parser can only stumble over.
fn advice_on(line: &str) -> &'static str {
    match line.trim_start_matches(' ') {
        line if line.starts_with("```") => "; remove the Markdown fence",
        line if line.starts_with("//") => "; a comment starts with `#`",
        line if line.starts_with('\u{a0}') || line.contains(":\u{a0}") => {
            "; this line has a no-break space where a plain one belongs"
        }
        _ => "",
    }
}

/// Without the characters that command a terminal or reorder a line.
fn defused(text: &str) -> String {
    let shown = |c: char| match c {
        '\t' => '→',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(shown).collect()
}

/// Cuts the middle, since a message that quotes a long value ends with the advice.
fn abridged(text: &str) -> String {
    const KEPT: usize = 200;
    match text.char_indices().nth(KEPT) {
        Some((middle, _)) => format!("{}{}", &text[..middle], keep_end(&text[middle..], KEPT)),
        None => text.to_owned(),
    }
}

fn keep_start(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn keep_end(text: &str, chars: usize) -> String {
    match text.char_indices().nth_back(chars) {
        Some((start, cut)) => format!("...{}", &text[start + cut.len_utf8()..]),
        None => text.to_owned(),
    }
}
