//! What is wrong with a file, and how that is shown.

mod faults;
mod quotable;

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;

pub(crate) use self::{faults::Faults, quotable::Quotable};
use crate::limits;

/// Why a file was refused. It displays as one `error:` block for each problem.
#[derive(Debug, Clone, Serialize)]
pub struct Rejection {
    /// The problems in the order of the file: at least one, and at most [`limits::PROBLEMS`].
    pub problems: Vec<Located>,
}

/// One problem or warning, with its place in a file. Its texts are of bounded length and safe to
/// show on a terminal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Located {
    pub file: String,
    /// The line, from 1, or 0 for a problem with the file as a whole.
    pub line: usize,
    /// The column in characters, from 1, or 0 for a problem with a whole line or file.
    pub column: usize,
    /// The path of the field, such as `tasks.train.retries`. It is empty outside any field.
    pub field: String,
    pub message: String,
    #[serde(skip)]
    excerpt: Option<Excerpt>,
}

impl Rejection {
    /// Joins the problems of several files. Returns `None` if there are none.
    pub fn of_all(problems: impl IntoIterator<Item = Located>) -> Option<Self> {
        let problems: Vec<_> = problems.into_iter().take(limits::PROBLEMS).collect();
        (!problems.is_empty()).then_some(Self { problems })
    }

    pub(crate) fn of_file(file: &str, message: &str) -> Self {
        Self { problems: vec![Located::of_file(file, message)] }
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
            write!(f, ":{}", self.line)?;
        }
        if self.column > 0 {
            write!(f, ":{}", self.column)?;
        }
        if !self.field.is_empty() {
            write!(f, ": {}", self.field)?;
        }
        write!(f, ": {}", self.message)
    }
}

impl Located {
    /// A problem with the file as a whole.
    pub fn of_file(file: &str, message: &str) -> Self {
        Self {
            file: printable(file),
            line: 0,
            column: 0,
            field: String::new(),
            message: printable(message),
            excerpt: None,
        }
    }

    /// A problem with a line as a whole.
    pub(crate) fn of_line(file: &str, line: usize, message: &str) -> Self {
        Self { line, ..Self::of_file(file, message) }
    }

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
        let mut text = printable(&keep_end(before, Self::REACH));
        let after = printable(&keep_start(after, Self::REACH));
        let word = after.split([' ', ':', ',', ']', '}']).next().unwrap_or_default();
        let word = text.len()..text.len() + word.len();
        text.push_str(&after);
        Self { text, word }
    }
}

/// The text without the characters that command a terminal or reorder a line.
fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\t' => '→',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(shown).collect()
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
