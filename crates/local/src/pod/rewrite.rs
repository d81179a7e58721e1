//! Turning the paths that a command would see in its container into those on the host.

use std::cmp::Reverse;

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

    /// Replaces a mount's path wherever a path begins with it. What is put in is not looked at.
    pub fn apply(&self, text: &str) -> String {
        let (mut rewritten, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices('/') {
            let (before, rest) = text.split_at(start);
            if start < done || !may_precede_path(before) {
                continue;
            }
            let is_prefix =
                |at: &str| rest.strip_prefix(at).is_some_and(|it| !it.starts_with(is_in_name));
            if let Some((at, real)) = self.pairs.iter().find(|(at, _)| is_prefix(at)) {
                rewritten.extend([&text[done..start], real]);
                done = start + at.len();
            }
        }
        rewritten + &text[done..]
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '_' | '-')
}

fn may_precede_path(before: &str) -> bool {
    let continues_a_path = |c| is_in_name(c) || matches!(c, '/' | '~' | '*' | '}' | ')');
    !before.ends_with(continues_a_path) || before.ends_with("file://")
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
        ] {
            assert_eq!(rewriter.apply(text), rewritten);
        }
        let untouched = "/database /data.txt /srv/data ./data ${A}/data ~/data http://data/x /";
        assert_eq!(rewriter.apply(untouched), untouched);
    }
}
