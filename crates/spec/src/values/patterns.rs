//! Which files a task's `outputs` mean.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet};

use crate::BadValue;

const ANY_DEPTH: &str = "**";

/// A task's `outputs`, compiled. No pattern reaches outside the working folder or `~`.
pub struct Patterns(Vec<Pattern>);

struct Pattern {
    text: String,
    whole: GlobSet,
    /// One matcher for each segment before the first `**`.
    segments: Vec<GlobSet>,
}

/// The segments of a pattern's path from the working folder or from `~`, at least one.
fn segments(text: &str) -> Result<Vec<&str>, BadValue> {
    if text.len() > crate::limits::LABEL_BYTES {
        return Err(BadValue(format!(
            "a pattern has at most {} bytes",
            crate::limits::LABEL_BYTES
        )));
    }
    let path = crate::in_home(text).unwrap_or(text);
    let segments: Vec<_> =
        path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if text.is_empty() || text.starts_with('/') || segments.contains(&"..") {
        return Err(BadValue(format!("{text:?} is not a path within the working folder or `~`")));
    }
    Ok(if segments.is_empty() { vec![ANY_DEPTH] } else { segments })
}

fn before_any_depth<'a>(segments: &[&'a str]) -> impl Iterator<Item = &'a str> {
    segments.iter().copied().take_while(|segment| *segment != ANY_DEPTH)
}

fn parse(glob: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).build()
}

/// Compiles one glob into a set, because a single matcher panics on a glob that is nested too
/// deeply.
fn compile(glob: &str) -> Result<GlobSet, globset::Error> {
    GlobSet::builder().add(parse(glob)?).build()
}

fn not_a_pattern(text: &str) -> impl Fn(globset::Error) -> BadValue {
    move |error| BadValue(format!("{text:?} is not a pattern: {}", error.kind()))
}

impl Pattern {
    fn new(text: &str) -> Result<Self, BadValue> {
        let segments = segments(text)?;
        let whole = compile(&segments.join("/")).map_err(not_a_pattern(text))?;
        let segments: Result<_, _> = before_any_depth(&segments).map(compile).collect();
        Ok(Self { text: text.into(), whole, segments: segments.map_err(not_a_pattern(text))? })
    }

    /// Whether the leading segments match the folder's, as far as both go.
    fn starts_like(&self, folder: &Path) -> bool {
        self.segments.iter().zip(folder).all(|(glob, segment)| glob.is_match(segment))
    }

    fn matches(&self, path: &Path) -> bool {
        path.ancestors().any(|path| path.parent().is_some() && self.whole.is_match(path))
    }
}

impl Patterns {
    pub fn new(texts: &[String]) -> Result<Self, BadValue> {
        texts.iter().map(|text| Pattern::new(text)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether [`new`](Self::new) takes the pattern, without the cost of a matcher for each segment.
    pub(crate) fn check(text: &str) -> Result<(), BadValue> {
        let segments = segments(text)?;
        for segment in before_any_depth(&segments) {
            parse(segment).map_err(not_a_pattern(text))?;
        }
        compile(&segments.join("/")).map(drop).map_err(not_a_pattern(text))
    }

    /// Whether a pattern matches the path, or a folder that holds it.
    pub fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.matches(path))
    }

    /// Whether a pattern asks for the folder, or goes through it by a segment that is not `**`.
    pub fn names(&self, folder: &Path) -> bool {
        let goes_through = |pattern: &Pattern| {
            folder.iter().count() <= pattern.segments.len() && pattern.starts_like(folder)
        };
        self.matches(folder) || self.0.iter().any(goes_through)
    }

    /// Whether anything inside the folder could match, so that it is worth entering.
    pub fn may_match_within(&self, folder: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.starts_like(folder))
    }

    /// The patterns that none of the paths matches.
    pub fn unmatched<'a>(&'a self, paths: &'a [impl AsRef<Path>]) -> impl Iterator<Item = &'a str> {
        let is_met = |pattern: &Pattern| paths.iter().any(|path| pattern.matches(path.as_ref()));
        self.0.iter().filter(move |pattern| !is_met(pattern)).map(|pattern| pattern.text.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_stays_within_its_folder_and_brings_whole_folders() {
        let one = |text: &str| Patterns::new(&[text.into()]);
        for (text, path, matches) in [
            ("./out/", "out/a/b", true),
            (".", "a/b", true),
            ("*.xml", "a/b.xml", false),
            ("*/logs", "a/logs/b", true),
            ("out", "output", false),
        ] {
            assert_eq!(one(text).unwrap().matches(path.as_ref()), matches, "{text} {path}");
        }
        assert!(!one("out/*.xml").unwrap().may_match_within("src".as_ref()));
        for text in ["", "/etc", "a/../..", "a[", "{a/b,c}", &"a".repeat(257)] {
            assert!(one(text).is_err() && Patterns::check(text).is_err(), "{text}");
        }
    }
}
