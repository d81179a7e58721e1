//! Gathering problems by offset while a file is read, and finding their lines afterwards.

use std::cell::LazyCell;

use smol_str::SmolStr;

use super::{Excerpt, Located, Rejection, defused, keep_end};
use crate::{
    limits,
    secrecy::{self, Secrets},
};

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

    pub fn len(&self) -> usize {
        self.found.len()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.found.truncate(count);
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
        let (secrets, end) =
            (LazyCell::new(|| Secrets::of(text)), text.trim_end_matches('\n').len());
        let (mut line, mut counted_to) = (1, 0);
        let locate = |mut fault: Fault| {
            // The end of the file is shown as the end of its last line.
            let at = fault.at.min(end);
            let (before, after) = text.split_at(text.floor_char_boundary(at));
            line += before[counted_to..].matches('\n').count();
            counted_to = before.len();
            let line_start = before.rsplit('\n').next().unwrap_or_default();
            let line_end = after.lines().next().unwrap_or_default();
            let advice = advice_on(&format!("{line_start}{line_end}"));
            let is_secret = secrets.cover(at);
            if is_secret {
                fault.hide_stray_values();
            }
            Located {
                file: defused(file),
                line,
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
