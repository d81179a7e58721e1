//! Gathering problems by offset while a file is read, and finding their lines afterwards.

use smol_str::SmolStr;

use super::{Excerpt, Located, Quotable, Rejection, keep_end, printable};
use crate::limits;

/// The problems found so far in one file, by byte offset in its text. The list is bounded, and
/// readers stop once it is full.
pub(crate) struct Faults {
    found: Vec<Fault>,
    limit: usize,
}

impl Default for Faults {
    fn default() -> Self {
        Self::with_limit(limits::PROBLEMS)
    }
}

struct Fault {
    at: usize,
    path: Vec<SmolStr>,
    message: String,
}

impl Fault {
    /// Drops the keys that may be pieces of a Secret's value: to YAML, `{a: b,c}` has the key `c`,
    /// and `{a:b}` has the key `a:b`.
    fn hide_keys(&mut self) {
        let is_word = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let mut shown = 0;
        for key in self.path.iter().take_while(|key| is_word(key)) {
            shown += 1;
            if matches!(key.as_str(), "data" | "stringData") {
                break;
            }
        }
        for key in self.path.drain(shown..) {
            self.message = self.message.replace(&format!("`{key}`"), "a key");
        }
    }
}

impl Faults {
    pub fn with_limit(limit: usize) -> Self {
        Self { found: Vec::new(), limit }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn len(&self) -> usize {
        self.found.len()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.found.truncate(count);
    }

    pub fn is_full(&self) -> bool {
        self.found.len() >= self.limit
    }

    /// Adds a problem. A mistake under an anchor is kept once, however many aliases lead to it.
    pub fn add(&mut self, at: usize, path: &[SmolStr], message: impl Into<String>) {
        let message = message.into();
        let repeated = self.found.iter().any(|fault| fault.at == at && fault.message == message);
        if !repeated && !self.is_full() {
            self.found.push(Fault { at, path: path.to_vec(), message });
        }
    }

    /// Finds each problem's line in `text`, and quotes it if `quotable` allows.
    pub fn into_rejection(mut self, file: &str, text: &str, quotable: &Quotable) -> Rejection {
        self.found.sort_by_key(|fault| fault.at);
        // The end of the file is shown as the end of its last line.
        let end = text.trim_end_matches('\n').len();
        let mut problems = Vec::new();
        let mut line = 1;
        let mut counted_to = 0;
        for mut fault in self.found {
            let at = text.floor_char_boundary(fault.at.min(end));
            line += text[counted_to..at].matches('\n').count();
            counted_to = at;
            let before = text[..at].rsplit('\n').next().unwrap_or_default();
            let after = text[at..].lines().next().unwrap_or_default();
            let excerpt = if quotable.has_line_at(at - before.len()) {
                Some(Excerpt::new(before, after))
            } else {
                fault.hide_keys();
                None
            };
            let advice = advice_on(&format!("{before}{after}"));
            problems.push(Located {
                file: printable(file),
                line,
                column: before.chars().count() + 1,
                field: printable(&abridged(&fault.path.join("."))),
                message: printable(&abridged(&fault.message)) + advice,
                excerpt,
            });
        }
        Rejection { problems }
    }
}

/// Names what pasting from a web page leaves behind, which the parser can only stumble over.
fn advice_on(line: &str) -> &'static str {
    match line.trim_start_matches(' ') {
        line if line.starts_with("```") => "; remove the Markdown fence",
        line if ["{{-", "{{ .", "{{ include "].iter().any(|opening| line.contains(opening)) => {
            "; a Helm chart must first be rendered, with `helm template`"
        }
        line if line.starts_with("//") => "; a comment starts with `#`",
        line if line.starts_with('\u{a0}') || line.contains(":\u{a0}") => {
            "; this line has a no-break space where a plain one belongs"
        }
        _ => "",
    }
}

/// Cuts the middle, since a message that quotes a long value ends with the advice.
fn abridged(text: &str) -> String {
    const KEPT: usize = 200;
    match text.char_indices().nth(KEPT) {
        Some((middle, _)) => format!("{}{}", &text[..middle], keep_end(&text[middle..], KEPT)),
        None => text.to_owned(),
    }
}
