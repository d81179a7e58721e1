//! Keeping the values of Secrets out of messages. It goes by the text, since a file with a fault
//! may have no tree, and in doubt it holds back too much.

use smol_str::SmolStr;

/// Where each document starts, and whether it is a Secret or a list with one.
pub struct Secrets(Vec<(usize, bool)>);

impl Secrets {
    pub fn of(text: &str) -> Self {
        let is_marker = |start: &usize| text[start + 3..].starts_with([' ', '\t', '\n']);
        let markers = text.match_indices("\n---").map(|(start, _)| start + 1).filter(is_marker);
        let bounds: Vec<_> = [0].into_iter().chain(markers).chain([text.len()]).collect();
        Self(bounds.windows(2).map(|it| (it[0], is_secret(&text[it[0]..it[1]]))).collect())
    }

    /// Whether the offset lies in one.
    pub fn cover(&self, at: usize) -> bool {
        self.0[self.0.partition_point(|(start, _)| *start <= at) - 1].1
    }
}

fn is_secret(document: &str) -> bool {
    let words = document.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    // A tag or an anchor may stand between the two.
    let mut since_kind = usize::MAX;
    for word in words {
        since_kind = if word == "kind" { 0 } else { since_kind.saturating_add(1) };
        if word == "Secret" && since_kind <= 3 {
            return true;
        }
    }
    // Its `kind` may be misspelt, or lie beyond what could be decoded.
    let has_data = |line: &str| line.starts_with("data:") || line.starts_with("stringData:");
    document.lines().any(has_data) && !document.contains("ConfigMap")
}

/// Whether a step of a path can be a Secret's key, and not a piece of a misplaced value.
pub fn is_key(step: &SmolStr) -> bool {
    step.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}
