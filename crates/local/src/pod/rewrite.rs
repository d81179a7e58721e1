//! Turning the paths that a command would see in its container into those on the host.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use ganger_spec::{FileSet, JobSpec, Mount, Probe, TooLarge, limits};

use crate::state::path_text;

/// Replaces the paths of a process's mounts with the real ones behind them. The default replaces
/// nothing.
#[derive(Default)]
pub struct Rewriter {
    /// A mount's path and the real one, the longest first.
    pairs: Vec<(String, String)>,
}

impl Rewriter {
    pub fn new(mut pairs: Vec<(String, String)>) -> Self {
        pairs.retain(|(at, _)| at != "/");
        pairs.sort_by_key(|(at, _)| Reverse(at.len()));
        Self { pairs }
    }

    /// Replaces a mount's path wherever a word begins with it. What is put in is not looked at.
    pub fn apply(&self, text: &str) -> Result<String, TooLarge> {
        let mut rewritten = String::new();
        let mut done = 0;
        for (start, (at, real)) in self.matches(text) {
            rewritten.extend([&text[done..start], real]);
            done = start + at.len();
            if rewritten.len() > limits::FILE_BYTES {
                let what = "the paths of mounts in one text";
                return Err(TooLarge::Total { what, limit: limits::FILE_BYTES });
            }
        }
        Ok(rewritten + &text[done..])
    }

    /// The mounts whose paths begin a word of `text`, each with its offset.
    fn matches(&self, text: &str) -> impl Iterator<Item = (usize, &(String, String))> {
        let mut done = 0;
        text.match_indices('/').filter_map(move |(start, _)| {
            let (before, rest) = text.split_at(start);
            if start < done || !starts_word(before) {
                return None;
            }
            let is_prefix = |at: &str| {
                rest.strip_prefix(at).is_some_and(|after| !after.starts_with(is_in_name))
            };
            let pair = self.pairs.iter().find(|(at, _)| is_prefix(at))?;
            done = start + pair.0.len();
            Some((start, pair))
        })
    }
}

/// The paths of mounts that would be replaced in the job's commands, variables and files.
pub fn rewritten_paths(job: &JobSpec) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let tasks = job.tasks.values().filter(|task| task.has_image() && task.hosts_for.is_none());
    for process in tasks.flat_map(|task| task.init_steps().into_iter().chain(task.main_processes()))
    {
        let pair = |mount: &Mount| (mount_point(mount), String::new());
        let paths = Rewriter::new(process.mounts.iter().map(pair).collect());
        let sets = process.mounts.iter().filter_map(|mount| job.files.get(mount.files.as_ref()?));
        let files = sets.flat_map(FileSet::values).filter(|file| !file.secret);
        let probe =
            if let Some(Probe::Run(command)) = &process.ready { command.words() } else { &[] };
        let texts = files
            .map(|file| file.on_host.as_ref().unwrap_or(&file.text))
            .chain(job.env.values().chain(process.env.values()))
            .chain(process.run.words().iter().chain(probe));
        found.extend(texts.flat_map(|text| paths.matches(text)).map(|(_, (at, _))| at.clone()));
    }
    found
}

/// The mount's path, without doubled or trailing slashes.
pub fn mount_point(mount: &Mount) -> String {
    path_text(&Path::new(&mount.at).components().collect::<PathBuf>())
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '_' | '-')
}

/// Whether what follows `before` is a word, an option's value or an item of a list.
fn starts_word(before: &str) -> bool {
    let unquoted = before.trim_end_matches(['"', '\'', '\\']);
    let is_quoted = unquoted.len() < before.len();
    if is_quoted && before.ends_with('\\') {
        return false;
    }
    // What may lead a path within its word: Python's `f"..."`, and `@FILE`.
    let bare = if is_quoted {
        unquoted.trim_end_matches(['f', 'r', 'b', '@'])
    } else {
        before.strip_suffix('@').unwrap_or(before)
    };
    let divides = |c: char| c.is_whitespace() || "=:,;|&<>([{`".contains(c);
    bare.chars().next_back().is_none_or(divides)
        || ["file://", ":-"].iter().any(|lead| bare.ends_with(lead))
}

/// Whether the path can stand in a script or a list of paths without quotes.
pub fn is_plain(path: &str) -> bool {
    path.chars().all(|c| is_in_name(c) || matches!(c, '/' | '@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_prefixes_of_paths_are_replaced() {
        let pairs = [("/data", "/real/data"), ("/data/in", "/in"), ("/real", "/x"), ("/", "/y")];
        let rewriter = Rewriter::new(pairs.map(|(at, real)| (at.into(), real.into())).into());
        for (text, rewritten) in [
            ("cp /data/a '/data' /data/in/b", "cp /real/data/a '/real/data' /in/b"),
            ("--dir=/data/input:/data;", "--dir=/real/data/input:/real/data;"),
            ("file:///data/data", "file:///real/data/data"),
            (r#"f"/data" \"/data\" @/data"#, r#"f"/real/data" \"/real/data\" @/real/data"#),
            ("${A:-/data} >/data", "${A:-/real/data} >/real/data"),
        ] {
            assert_eq!(rewriter.apply(text).unwrap(), rewritten);
        }
        let untouched = "/database /data.txt /srv/data ./data ${A}/data ~/data http://data/x /";
        assert_eq!(rewriter.apply(untouched).unwrap(), untouched);
        let within_words = r#"ab+/data/Zq== 5%/data "$A"/data 'a'/data a[0]/data me@/data \/data"#;
        assert_eq!(rewriter.apply(within_words).unwrap(), within_words);
    }

    #[test]
    fn a_short_path_cannot_be_replaced_by_a_long_one_without_bound() {
        let rewriter = Rewriter::new(vec![("/a".into(), "/long".repeat(800))]);
        assert!(rewriter.apply(&"/a ".repeat(20_000)).is_err());
    }
}
