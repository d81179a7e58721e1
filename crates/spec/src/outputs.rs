//! Which files a task's `outputs` mean.

use std::path::Path;

use globset::{GlobBuilder, GlobSet};

use crate::BadValue;

const ANY_DEPTH: &str = "**";

pub struct Patterns(Vec<Pattern>);

struct Pattern {
    text: String,
    whole: GlobSet,
    /// One for each step before the first `**`.
    steps: Vec<GlobSet>,
}

impl Pattern {
    fn new(text: &str) -> Result<Self, BadValue> {
        let mut steps: Vec<_> = text.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
        if text.is_empty() || text.starts_with('/') || steps.contains(&"..") {
            return Err(BadValue(format!("{text:?} is not a path within the working folder")));
        }
        steps.extend(steps.is_empty().then_some(ANY_DEPTH));
        let glob = |glob: &str| {
            let glob = GlobBuilder::new(glob).literal_separator(true).build();
            // A set, because a single matcher panics on a pattern that is nested too deeply.
            glob.and_then(|glob| GlobSet::builder().add(glob).build())
                .map_err(|error| BadValue(format!("{text:?} is not a pattern: {}", error.kind())))
        };
        let shallow = steps.iter().copied().take_while(|step| *step != ANY_DEPTH);
        Ok(Self {
            text: text.into(),
            whole: glob(&steps.join("/"))?,
            steps: shallow.map(glob).collect::<Result<_, _>>()?,
        })
    }

    fn matches(&self, path: &Path) -> bool {
        path.ancestors().any(|it| it.parent().is_some() && self.whole.is_match(it))
    }
}

impl Patterns {
    pub fn new(texts: &[String]) -> Result<Self, BadValue> {
        match texts.iter().find(|text| text.len() > crate::limits::LABEL_BYTES) {
            Some(_) => {
                Err(BadValue(format!("a pattern has at most {} bytes", crate::limits::LABEL_BYTES)))
            }
            None => texts.iter().map(|text| Pattern::new(text)).collect::<Result<_, _>>().map(Self),
        }
    }

    /// A folder that matches brings all that it holds.
    pub fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.matches(path))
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
            assert!(one(text).is_err(), "{text}");
        }
    }
}
