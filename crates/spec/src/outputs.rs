//! Which files a task's `outputs` mean.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet};

use crate::BadValue;

const ANY_DEPTH: &str = "**";

pub struct Patterns(Vec<Pattern>);

struct Pattern {
    text: String,
    whole: GlobSet,
    /// One for each step before the first `**`.
    steps: Vec<GlobSet>,
}

/// The steps of a pattern's path from the working folder or from `~`, at least one.
fn steps(text: &str) -> Result<Vec<&str>, BadValue> {
    if text.len() > crate::limits::LABEL_BYTES {
        return Err(BadValue(format!(
            "a pattern has at most {} bytes",
            crate::limits::LABEL_BYTES
        )));
    }
    let path = crate::in_home(text).unwrap_or(text);
    let steps: Vec<_> = path.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    if text.is_empty() || text.starts_with('/') || steps.contains(&"..") {
        return Err(BadValue(format!("{text:?} is not a path within the working folder or `~`")));
    }
    Ok(if steps.is_empty() { vec![ANY_DEPTH] } else { steps })
}

fn before_any_depth<'a>(steps: &[&'a str]) -> impl Iterator<Item = &'a str> {
    steps.iter().copied().take_while(|step| *step != ANY_DEPTH)
}

fn parse(glob: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).build()
}

/// The result is a set, because a single matcher panics on a pattern that is nested too deeply.
fn compile(glob: &str) -> Result<GlobSet, globset::Error> {
    GlobSet::builder().add(parse(glob)?).build()
}

fn not_a_pattern(text: &str) -> impl Fn(globset::Error) -> BadValue {
    move |error| BadValue(format!("{text:?} is not a pattern: {}", error.kind()))
}

impl Pattern {
    fn new(text: &str) -> Result<Self, BadValue> {
        let steps = steps(text)?;
        let whole = compile(&steps.join("/")).map_err(not_a_pattern(text))?;
        let steps: Result<_, _> = before_any_depth(&steps).map(compile).collect();
        Ok(Self { text: text.into(), whole, steps: steps.map_err(not_a_pattern(text))? })
    }

    fn matches(&self, path: &Path) -> bool {
        path.ancestors().any(|it| it.parent().is_some() && self.whole.is_match(it))
    }
}

impl Patterns {
    pub fn new(texts: &[String]) -> Result<Self, BadValue> {
        texts.iter().map(|text| Pattern::new(text)).collect::<Result<_, _>>().map(Self)
    }

    /// Whether [`new`](Self::new) takes the pattern, without the cost of a matcher for each step.
    pub(crate) fn check(text: &str) -> Result<(), BadValue> {
        let steps = steps(text)?;
        for step in before_any_depth(&steps) {
            parse(step).map_err(not_a_pattern(text))?;
        }
        compile(&steps.join("/")).map(drop).map_err(not_a_pattern(text))
    }

    /// A folder that matches brings all that it holds.
    pub fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.matches(path))
    }

    /// Whether a pattern asks for the folder, or goes through it by a step that is not `**`.
    pub fn names(&self, folder: &Path) -> bool {
        let goes_through = |pattern: &Pattern| {
            folder.iter().count() <= pattern.steps.len()
                && pattern.steps.iter().zip(folder).all(|(glob, step)| glob.is_match(step))
        };
        self.matches(folder) || self.0.iter().any(goes_through)
    }

    pub fn may_match_within(&self, folder: &Path) -> bool {
        self.0.iter().any(|it| it.steps.iter().zip(folder).all(|(glob, step)| glob.is_match(step)))
    }

    /// Those that none of the paths matches.
    pub fn unmatched<'a>(&'a self, paths: &'a [impl AsRef<Path>]) -> impl Iterator<Item = &'a str> {
        let is_met = |pattern: &Pattern| paths.iter().any(|path| pattern.matches(path.as_ref()));
        self.0.iter().filter(move |it| !is_met(it)).map(|pattern| pattern.text.as_str())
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
